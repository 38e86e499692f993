"""How good a set of probabilities is."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Judged:
    """One answered question and its true label."""

    question: str
    probabilities: dict[str, float]
    label: str


def accuracy(answers: Sequence[Judged]) -> float:
    hits = (max(a.probabilities, key=a.probabilities.__getitem__) == a.label for a in answers)
    return sum(hits) / len(answers)


def log_loss(answers: Sequence[Judged]) -> float:
    return -sum(math.log(max(a.probabilities[a.label], 1e-15)) for a in answers) / len(answers)


def auroc(answers: Sequence[Judged]) -> float | None:
    """The chance that a true yes is rated above a true no; None without both kinds."""
    yes, no = (
        [a.probabilities["true"] for a in answers if a.label == label]
        for label in ("true", "false")
    )
    if not yes or not no:
        return None
    return sum((y > n) + (y == n) / 2 for y in yes for n in no) / (len(yes) * len(no))


def base_rates(labels: Sequence[tuple[str, str]]) -> list[Judged]:
    """Answers that give each question its labels' frequencies, whatever the state."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for question, label in labels:
        counts[question][label] += 1
    rates = {q: {label: n / c.total() for label, n in c.items()} for q, c in counts.items()}
    return [Judged(question, rates[question], label) for question, label in labels]


def interval(
    cases: Sequence[Sequence[Judged]], score: Callable[[Sequence[Judged]], float]
) -> tuple[float, float]:
    """A 95% bootstrap interval. Whole cases are resampled, since a state's answers go together."""
    generator = random.Random(0)
    scores = sorted(
        score([answer for case in generator.choices(cases, k=len(cases)) for answer in case])
        for _ in range(1000)
    )
    return scores[25], scores[974]
