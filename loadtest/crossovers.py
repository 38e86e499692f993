"""Profiles a diffusion model, and sets a live server's timings and choices beside the plot."""

import argparse
import random
import re
import subprocess
import tempfile
from typing import Any

from loadtest.scheduling import Asker, words
from tests.support.processes import BIN, run_server

# By their headings in the report: the state's words, and the consistency.
SCENARIOS = {
    "New state of 32 tokens": (28, "CONSISTENCY_ISOLATED"),
    "Joint, known questions, state of 32": (28, "CONSISTENCY_JOINT"),
    "Joint, known questions, state of 512": (508, "CONSISTENCY_JOINT"),
}
QUESTION_WORDS = 18  # About 24 tokens, with the markup that questions do not share.


def plotted(report: str, heading: str, questions: int) -> str:
    """The strategy that `canvass profile` names for that many questions."""
    rows = re.findall(r"(\d+) to +(\d+) questions +(\S+)", report.split(heading + "\n")[1])
    return str(next(name for first, last, name in rows if int(first) <= questions <= int(last)))


def name_of(asker: Asker, trace: Any) -> str:
    name: str = asker.messages.Strategy.Name(trace.strategy).lower().removeprefix("strategy_")
    return f"{name}/joint" if trace.consistency == asker.messages.CONSISTENCY_JOINT else name


def measure(
    asker: Asker, heading: str, questions: int, repeats: int
) -> tuple[dict[str, float], str]:
    """The least milliseconds of each strategy that applies, and the one that `auto` took."""
    size, consistency = SCENARIOS[heading]
    asked = [
        {"id": f"q{i}", "instructions": {"text": words(QUESTION_WORDS)}, "yes_no": {}}
        for i in range(questions)
    ]

    def ask(strategy: str) -> Any:
        options = {"strategy": f"STRATEGY_{strategy}", "consistency": consistency}
        state = {"text": words(size)}
        request = asker.messages.AnswerRequest(state=state, questions=asked, options=options)
        return asker.stub.Answer(request).trace

    strategies = ["SINGLE_PASS", "FORK_KV", "DIFFUSION_CANVAS"]
    if consistency == "CONSISTENCY_JOINT":
        strategies.remove("FORK_KV")  # The other scenario has it.
        ask("DIFFUSION_CANVAS")  # So that the questions are known.
    times: dict[str, float] = {}
    for trace in map(ask, strategies * repeats):
        name = name_of(asker, trace)
        times[name] = min(trace.compute_ms, times.get(name, trace.compute_ms))
    return times, name_of(asker, ask("UNSPECIFIED"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the worker.")
    parser.add_argument("--seconds", type=float, default=60, help="for the profile")
    parser.add_argument("--svg", default="crossovers.svg")
    parser.add_argument("--repeats", type=int, default=2)
    options, flags = parser.parse_known_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        flags.append(f"--profile-dir={folder}")
        own = [f"--seconds={options.seconds}", f"--svg={options.svg}"]
        report = subprocess.check_output([str(BIN / "canvass"), "profile", *own, *flags], text=True)
        print(report)
        with run_server(*flags) as server:
            asker = Asker(server)
            for heading in SCENARIOS:
                print(heading)
                for questions in (1, 2, 8, 32, 128):
                    times, chosen = measure(asker, heading, questions, options.repeats)
                    cells = ", ".join(f"{name} {ms:.0f} ms" for name, ms in times.items())
                    plot = plotted(report, heading, questions)
                    print(f"  {questions:3}: {cells}; plot: {plot}; auto: {chosen}", flush=True)


if __name__ == "__main__":
    main()
