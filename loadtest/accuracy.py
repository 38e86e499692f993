"""Scores a model on files of labelled System One requests, and prints a Markdown table."""

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

from loadtest import scores
from loadtest.processes import BIN, run_server


def label_name(label: bool | int | str) -> str:
    return label if isinstance(label, str) else json.dumps(label)


def judge(server: str, case: dict[str, Any]) -> list[scores.Judged]:
    command = [str(BIN / "canvass"), "ask", "-", "--json", "--server", server]
    reply = subprocess.run(
        command, input=json.dumps(case), stdout=subprocess.PIPE, text=True, check=True
    )
    answers = json.loads(reply.stdout)["answers"]
    judged = []
    for question, label in case["labels"].items():
        answer = answers[question]
        p = answer.get("probabilities") or {"true": answer["noul"], "false": 1 - answer["noul"]}
        judged.append(scores.Judged(question, p, label_name(label)))
    return judged


def row(server: str, path: Path, count: int | None) -> str:
    cases = [json.loads(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    baseline = scores.base_rates(
        [(q, label_name(label)) for case in cases for q, label in case["labels"].items()]
    )
    random.Random(0).shuffle(cases)
    judged = []
    for case in cases[:count]:
        judged.append(judge(server, case))
        print(f"{path.name}: {len(judged)} cases", end="\r", file=sys.stderr)
    answers = [answer for case in judged for answer in case]
    low, high = scores.interval(judged, scores.accuracy)
    auroc = scores.auroc(answers)
    cells = [
        path.name.split(".")[0],
        f"{len(judged)} of {len(cases)}",
        str(len(answers)),
        f"{scores.accuracy(answers):.2f} ({low:.2f}–{high:.2f})",
        f"{scores.accuracy(baseline):.2f}",
        f"{scores.log_loss(answers):.2f}",
        f"{scores.log_loss(baseline):.2f}",
        "" if auroc is None else f"{auroc:.2f}",
    ]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev accuracy", description=__doc__, epilog="Other flags go to `canvass serve`."
    )
    parser.add_argument("files", nargs="+", metavar="FILE[:N]", help="N takes a seeded sample")
    arguments, serve_flags = parser.parse_known_args()
    with run_server(*serve_flags) as server:
        print(
            "| Set | Cases | Answers | Accuracy (95% interval) | Majority baseline | Log loss "
            "| Base-rate log loss | AUROC |\n|---|--:|--:|--:|--:|--:|--:|--:|"
        )
        for name in arguments.files:
            path, _, count = name.partition(":")
            print(row(server.address, Path(path), int(count) if count else None), flush=True)


if __name__ == "__main__":
    main()
