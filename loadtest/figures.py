"""How the benchmarks summarise what they measure."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

# OpenMP threads spin for up to 0.2 s after their work, which would slow the next contestant.
SETTLING_SECONDS = 0.25


def timed[T](run: Callable[[], T]) -> tuple[float, T]:
    time.sleep(SETTLING_SECONDS)
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def summary(values: Sequence[float], style: str) -> str:
    """The median, with the range if there are several."""
    if not values:
        return ""
    text = format(statistics.median(values), style)
    return text if len(values) == 1 else f"{text} ({min(values):{style}}–{max(values):{style}})"


def softmax(logits: Sequence[float]) -> list[float]:
    return [math.exp(x) / sum(map(math.exp, logits)) for x in logits]


def table_row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def cpu_name() -> str:
    return Path("/proc/cpuinfo").read_text().split("model name")[1].split("\n")[0].strip("\t: ")
