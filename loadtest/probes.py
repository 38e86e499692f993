"""Asks a set with probes about labelled states, beside the full reading in the same run."""

import argparse
from pathlib import Path
from typing import Any

from loadtest.answers.cases import shuffled_rows
from loadtest.figures import summary, table_row, timed
from tests.support.processes import post, run_server


def likeliest(answer: dict[str, Any]) -> Any:
    if answer["type"] == "noul":
        return answer["noul"] >= 0.5
    best = max(answer["probabilities"], key=answer["probabilities"].get)
    return int(best) if answer["type"] == "score" else best


def ask(url: str, rows: list[dict[str, Any]], strategy: str) -> tuple[float, list[dict[str, Any]]]:
    """The seconds that it took, and every answer in order."""
    body = {"states": [row["state"] for row in rows], "questions": rows[0]["questions"]}
    seconds, reply = timed(
        lambda: post(f"{url}/v1/batch", body | {"x_options": {"strategy": strategy}})
    )
    return seconds, [answer for one in reply["results"] for answer in one["answers"].values()]


def share_equal(first: list[Any], second: list[Any]) -> float:
    return sum(bool(a == b) for a, b in zip(first, second, strict=True)) / len(first)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-probes", description=__doc__)
    parser.add_argument("set", type=Path, help="a file from `canvass distill`")
    parser.add_argument("test", type=Path, help="labelled cases, all with the set's questions")
    parser.add_argument("--limit", type=int, default=150, help="the states to take")
    parser.add_argument("--batch", type=int, default=50, help="the states to send in one call")
    options, flags = parser.parse_known_args()
    rows = shuffled_rows(options.test)
    warm_up, rows = rows[-1:], rows[: min(options.limit, len(rows) - 1)]
    seconds: dict[str, list[float]] = {"single_pass": [], "probe": []}
    answers: dict[str, list[dict[str, Any]]] = {strategy: [] for strategy in seconds}
    # Each has a server of its own, so that neither finds a state that the other has cached.
    flags.append(f"--calibration={options.set}")
    with run_server(*flags) as first, run_server(*flags) as second:
        urls = dict(zip(seconds, (first.url, second.url), strict=True))
        for url in urls.values():
            ask(url, warm_up, "single_pass")
        for start in range(0, len(rows), options.batch):
            for strategy, url in urls.items():
                taken, more = ask(url, rows[start : start + options.batch], strategy)
                seconds[strategy].append(taken)
                answers[strategy] += more

    labels = [row["labels"][name] for row in rows for name in rows[0]["questions"]]
    full, quick = ([likeliest(answer) for answer in answers[strategy]] for strategy in seconds)
    methods = [answer["x_calibration"]["method"] for answer in answers["probe"]]
    print("| States | Escalated | Differ | Speed | Accuracy in full | With probes |")
    print("|--:|--:|--:|--:|--:|--:|")
    escalated, differ = 1 - methods.count("probe") / len(methods), 1 - share_equal(full, quick)
    ratios = [slow / fast for slow, fast in zip(*seconds.values(), strict=True)]
    total = sum(seconds["single_pass"]) / sum(seconds["probe"])
    speed = f"{total:.1f}×; by call, {summary(ratios, '.1f')}"
    accuracies = (f"{share_equal(said, labels):.3f}" for said in (full, quick))
    print(table_row(len(rows), f"{escalated:.1%}", f"{differ:.1%}", speed, *accuracies))


if __name__ == "__main__":
    main()
