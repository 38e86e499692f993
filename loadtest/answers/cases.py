"""Labelled cases, a server's readings of them, and the scores of those readings."""

import argparse
import hashlib
import json
import math
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.processes import ROOT, post

PLAIN = Path(__file__).parent
OWN_SETS = ("plain", "harder", "routing")
FORMATS = ROOT / "scheduler" / "prompt" / "formats"
REPLIES = ROOT / "build" / "answers"
TEMPERATURES = [round(0.5 * 1.05**step, 2) for step in range(80)]


@dataclass(frozen=True)
class Case:
    """One state, one question, and the name of the right outcome."""

    id: str
    state: Any
    question: dict[str, Any]
    label: str

    @property
    def kind(self) -> str:
        return str(self.question["type"])


@dataclass(frozen=True)
class Reading:
    case: Case
    probabilities: dict[str, float]

    @property
    def confidence(self) -> float:
        return max(self.probabilities.values())

    @property
    def right(self) -> bool:
        return self.probabilities[self.case.label] == self.confidence

    def reweighted(self, temperature: float, prior: dict[str, float] | None = None) -> "Reading":
        """With the probabilities divided by those of `prior`, if any, and then tempered."""
        weights = {
            name: (p / (prior[name] if prior else 1) + 1e-300) ** (1 / temperature)
            for name, p in self.probabilities.items()
        }
        total = sum(weights.values())
        return Reading(self.case, {name: weight / total for name, weight in weights.items()})


def parser(description: str | None) -> argparse.ArgumentParser:
    """With the arguments that all the scripts here take."""
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument(
        "data", type=Path, help="the folder with NAME.train.jsonl and NAME.test.jsonl"
    )
    flags.add_argument("--model", default="ibm-granite/granite-3.3-2b-instruct")
    flags.add_argument("--dtype", default="auto")
    return flags


def latest_format() -> Path:
    return max(FORMATS.glob("*.json"), key=lambda path: int(path.stem))


def shuffled_rows(path: Path) -> list[dict[str, Any]]:
    rows = [json.loads(line) for line in path.read_text().split("\n") if line]
    random.Random(0).shuffle(rows)
    return rows


def read_rows(data: Path, name: str, split: str, limit: int) -> list[dict[str, Any]]:
    """A seeded sample. A smaller one is the start of a larger one."""
    return shuffled_rows((PLAIN if name in OWN_SETS else data) / f"{name}.{split}.jsonl")[:limit]


def case_of(row: dict[str, Any], question: str) -> Case:
    label = row["labels"][question]
    name = ("yes" if label else "no") if isinstance(label, bool) else str(label)
    return Case(row["id"], row["state"], row["questions"][question], name)


def as_choice(row: dict[str, Any]) -> list[Case]:
    """A row's yes/no questions as the options of one choice, if exactly one of them is true."""
    true = [question for question, label in row["labels"].items() if label]
    criteria = {name: asked["instructions"] for name, asked in row["questions"].items()}
    question = {"type": "choice", "instructions": "Which fits the text best?", "criteria": criteria}
    return [Case(row["id"], row["state"], question, true[0])] if len(true) == 1 else []


def read_cases(data: Path, name: str, split: str, limit: int, kind: str = "") -> list[Case]:
    """Those of one kind, if that is given. A row with many yes/no questions gives one that is true
    and one that is false, or else a choice among them."""
    generator = random.Random(0)
    cases = []
    for row in read_rows(data, name, split, limit):
        if kind == "choice" and len(row["labels"]) > 1:
            cases += as_choice(row)
            continue
        by_label: dict[Any, list[str]] = {}
        for question, label in row["labels"].items():
            by_label.setdefault(label, []).append(question)
        cases += [case_of(row, generator.choice(alike)) for alike in by_label.values()]
    return [case for case in cases if kind in ("", case.kind)]


def ask(url: str, server_key: str, cases: Sequence[Case], **options: Any) -> list[Reading]:
    """Replies are kept under `build/`, by `server_key`, which must tell all that they depend on."""
    REPLIES.mkdir(parents=True, exist_ok=True)

    def read(case: Case) -> Reading:
        request = {"state": case.state, "questions": {"q": case.question}, "x_options": options}
        path = REPLIES / hashlib.sha256(json.dumps([server_key, request]).encode()).hexdigest()
        if not path.exists():
            path.write_text(json.dumps(post(f"{url}/v1/systemone", request)["answers"]["q"]))
        answer = json.loads(path.read_text())
        if case.kind == "noul":
            return Reading(case, {"yes": answer["noul"], "no": 1 - answer["noul"]})
        return Reading(case, answer["probabilities"])

    with ThreadPoolExecutor(4) as pool:
        # The first goes alone, and leaves what the others share with it in the cache.
        return [*map(read, cases[:1]), *pool.map(read, cases[1:])]


def accuracy(readings: Sequence[Reading]) -> float:
    return sum(reading.right for reading in readings) / len(readings)


def log_loss(readings: Sequence[Reading]) -> float:
    total = sum(math.log(max(r.probabilities[r.case.label], 1e-300)) for r in readings)
    return -total / len(readings)


def calibration_error(readings: Sequence[Reading]) -> float:
    """Over ten equal bins of the top probability, as `canvass eval` has it."""
    gaps = [0.0] * 10
    for reading in readings:
        gaps[min(int(reading.confidence * 10), 9)] += reading.confidence - reading.right
    return sum(map(abs, gaps)) / len(readings)


def tempered(readings: Sequence[Reading], temperature: float) -> list[Reading]:
    return [reading.reweighted(temperature) for reading in readings]


def best_temperature(*sets: Sequence[Reading]) -> float:
    """The one with the lowest log loss, with each set counting the same."""
    return min(TEMPERATURES, key=lambda t: sum(log_loss(tempered(each, t)) for each in sets))
