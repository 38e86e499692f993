"""Checks the promise of `--max-error` on many random splits of one set's real replies."""

import random
import statistics

from loadtest.answers import cases, fitting
from loadtest.answers.fitting import MAX_ERROR, FittedSet
from loadtest.figures import table_row


def main() -> None:
    parser = fitting.parser(__doc__)
    parser.add_argument("--set", default="clinc10", help="one with a single question")
    parser.add_argument("--splits", type=int, default=200)
    options = parser.parse_args()
    pool = [
        row
        for split in ("train", "test")
        for row in cases.read_rows(options.data, options.set, split, options.labels)
    ]
    answered, errors = [], []
    with fitting.server_flag(options) as server:
        for seed in range(options.splits):
            random.Random(seed).shuffle(pool)
            fitted = FittedSet(options.set, pool[: options.labels], server)
            [scores] = fitted.evaluate(pool[options.labels :])["calibrated"]["questions"].values()
            answered.append(scores["answered"])
            errors.append(scores["error_among_answered"] or 0)
    exceeded = sum(error > MAX_ERROR for error in errors) / len(errors)
    shares = (exceeded, statistics.mean(errors), statistics.mean(answered))
    print(table_row("Splits", f"Over {MAX_ERROR:.0%} wrong", "Mean error", "Mean answered"))
    print("|--:|--:|--:|--:|")
    print(table_row(options.splits, *(f"{share:.1%}" for share in shares)))


if __name__ == "__main__":
    main()
