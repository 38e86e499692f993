"""Calibrates a set on each train file, scores it on the test file, and prints a Markdown table."""

import random
import statistics

from loadtest.answers import cases, fitting
from loadtest.figures import table_row

SETS = ["clinc10", "banking77", "boolq", "stsb", "nlupp", "goemotions"]


def with_questions(rows: fitting.Rows, count: int) -> fitting.Rows:
    """Every row keeps the same seeded sample of the questions."""
    names = sorted(rows[0]["questions"])
    kept = random.Random(0).sample(names, min(count, len(names)))
    parts = ("questions", "labels")
    return [
        row | {part: {name: row[part][name] for name in kept} for part in parts} for row in rows
    ]


def main() -> None:
    parser = fitting.parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--limit", type=int, default=300, help="the test cases to take of each set")
    parser.add_argument("--questions", type=int, default=28, help="the most to take of each case")
    options = parser.parse_args()
    titles = ["Set (test cases)", "Accuracy, raw", "Calibrated (95% interval)", "ECE"]
    print(table_row(*titles, "If perfect, up to", "Answered", "Wrong of those", "Unfamiliar"))
    print("|---" + "|--:" * 7 + "|")
    errors = []
    with fitting.server_flag(options) as server:
        for name in options.sets:
            train, test = (
                with_questions(cases.read_rows(options.data, name, split, count), options.questions)
                for split, count in (("train", options.labels), ("test", options.limit))
            )
            report = fitting.FittedSet(name, train, server).evaluate(test)
            scores, each = report["calibrated"]["all"], report["calibrated"]["questions"].values()
            errors.append(scores["ece"]["value"])
            answered = statistics.mean(one["answered"] for one in each)
            wrong = statistics.mean(q["answered"] * (q["error_among_answered"] or 0) for q in each)
            cells = [
                f"{report['raw']['all']['accuracy']['value']:.3f}",
                "{value:.3f} ({low:.2f}–{high:.2f})".format(**scores["accuracy"]),
                f"{errors[-1]:.3f}",
                f"{scores['chance_ece']:.3f}",
                f"{answered:.0%}",
                f"{wrong / answered:.1%}" if answered else "",
                f"{statistics.mean(one['unfamiliar'] for one in each):.1%}",
            ]
            print(table_row(f"{name} ({len(test)})", *cells))
    print(f"\nThe mean ECE is {statistics.mean(errors):.3f}.")


if __name__ == "__main__":
    main()
