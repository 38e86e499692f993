"""Tests and times Canvass on a GPU, and writes report.md and log.txt as it goes."""

import argparse
import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

from loadtest.gpu.machine import Machine
from loadtest.gpu.steps import STEPS


def append_output_to(path: Path, descriptor: int) -> None:
    with path.open("a") as file:
        os.dup2(file.fileno(), descriptor)


def be_step(step: Callable[[Machine], bool], machine: Machine) -> None:
    os.setpgid(0, 0)
    append_output_to(machine.results / "report.md", 1)
    append_output_to(machine.results / "log.txt", 2)
    sys.stdout, sys.stderr = (os.fdopen(n, "w", 1, "utf-8", closefd=False) for n in (1, 2))
    sys.exit(0 if step(machine) else 1)


def run_step(step: Callable[[Machine], bool], machine: Machine, seconds: float) -> str:
    """Runs it in a process group, of which nothing is left afterwards. Returns how it went."""
    process = multiprocessing.get_context("fork").Process(target=be_step, args=(step, machine))
    process.start()
    try:
        process.join(seconds)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid or 0, signal.SIGKILL)
    outcomes = {0: "passed", None: "FAILED at its time limit"}
    return outcomes.get(process.exitcode, "FAILED (see also log.txt)")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("results", type=Path, help="the folder to write to")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument(
        "--time-limit", type=float, help="seconds for each step, in place of its own"
    )
    parser.add_argument("--without-gpu", action="store_true", help="run on the CPU, at tiny sizes")
    options = parser.parse_args()
    # Asking NVML leaves CUDA untouched, as the forked steps need it to be.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    if options.without_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU (see --without-gpu)")
    return options


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    options.results.mkdir(parents=True, exist_ok=True)
    path = options.results / "report.md"
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch, path.open("a", 1, "utf-8") as report:
        os.environ["XDG_CACHE_HOME"] = scratch
        machine = Machine(not options.without_gpu, Path(scratch), options.results)
        print(f"# Check on {machine.device}, with PyTorch {torch.__version__}", file=report)
        for name in options.steps:
            step, seconds = STEPS[name]
            print(f"\n## {name}\n", file=report)
            start = time.monotonic()
            outcomes.append(run_step(step, machine, options.time_limit or seconds))
            verdict = f"{name}: {outcomes[-1]} after {time.monotonic() - start:.0f} s"
            print(f"\n**{verdict}**", file=report)
            print(verdict, flush=True)
    print(f"The report is {path}")
    return 0 if set(outcomes) == {"passed"} else 1


if __name__ == "__main__":
    sys.exit(main())
