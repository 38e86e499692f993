"""Raises each scenario's load until the server saturates, and writes latency against load as HTML.

Keys, TLS and the model to ask for come from the CANVASS_* variables of `canvass-load`.
"""

import argparse
import json
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

from loadtest.scenario_report import Step, Sweep, render
from tests.support.processes import BIN

SCENARIOS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
FIRST_SHARE, GROWTH = 0.25, 2**0.5  # Of the rate that one caller reaches.
SATURATED = 5  # Times the median latency of one caller.


def send(server: str, shapes: list[str], *flags: str) -> tuple[dict[str, Any], str]:
    """The totals of one run of `canvass-load`, and what it logged."""
    command = [str(BIN / "canvass-load"), "--json", f"--server={server}", *flags]
    done = subprocess.run(
        command + [f"--shape={shape}" for shape in shapes], capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(done.stderr.strip())
    return json.loads(done.stdout)["total"], done.stderr.strip()


def sweep(name: str, options: argparse.Namespace) -> Sweep:
    shapes = SCENARIOS[name]["shapes"]
    result = Sweep(name, SCENARIOS[name]["about"], shapes)
    alone, log = send(options.server, shapes, f"--seconds={options.seconds}", "--timeout=3600")
    if not alone["answered"]:
        result.problem = log or "every request was refused"
        return result
    result.alone_ms = alone["latency_ms"]["p50"]
    timeout = min(86400, max(60, 10 * SATURATED * result.alone_ms / 1000))
    for number in range(options.steps):
        rate = max(1e-3, FIRST_SHARE * GROWTH**number * 1000 / result.alone_ms)
        seconds = min(86400, max(options.seconds, options.requests / rate))
        flags = [f"--rate={rate}", f"--seconds={seconds}", f"--timeout={timeout}"]
        total, _ = send(options.server, shapes, *flags)
        step = Step(
            offered=total["sent"] / seconds,
            goodput=total["answers_per_second"],
            sent=total["sent"],
            refused=total["refused"],
            failed=total["failed"],
            latency_ms=total["latency_ms"] or {},
        )
        result.steps.append(step)
        print(f"{name}: {step.offered:.3g} a second, {total['latency_ms']}", file=sys.stderr)
        if step.refused or step.failed or step.latency_ms["p50"] > SATURATED * result.alone_ms:
            result.saturated = True
            break
    return result


def positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return float(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(SCENARIOS), help="by default all")
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--seconds", type=positive, default=30, help="the least for each step")
    parser.add_argument("--requests", type=positive, default=50, help="the least for each step")
    parser.add_argument("--steps", type=int, default=24, help="the most for each scenario")
    parser.add_argument("-o", "--output", type=Path, default=Path("load-report.html"))
    options = parser.parse_args()
    sweeps: list[Sweep] = []
    for name in options.names or SCENARIOS:
        sweeps.append(sweep(name, options))
        options.output.write_text(render(options.server, sweeps))  # A long run may be cut short.
    print(f"wrote {options.output}", file=sys.stderr)
    if not any(result.steps for result in sweeps):
        sys.exit("no scenario could run: " + "; ".join(result.problem for result in sweeps))


if __name__ == "__main__":
    main()
