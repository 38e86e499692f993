"""The steps of the check. Each prints Markdown, and returns whether it passed."""

import functools
import os
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Callable
from pathlib import Path

from loadtest.gpu.latency import latency, time_by_kernel
from loadtest.gpu.machine import SPARE_TOKEN, Machine
from tests.support.processes import BIN, run_server, send_load

# These launch every kind of kernel and capture no graph, so no allocation need be cached.
SMALL_TESTS = "GpuKernelsTest.AttentionAndTheDeltaRule*:GpuModelTest.NearlyMatches*"


def show(*command: str | Path, **environment: str) -> bool:
    print("```")
    done = subprocess.run(command, stderr=subprocess.STDOUT, env=os.environ | environment)
    print("```")
    return done.returncode == 0


def parity(machine: Machine) -> bool:
    tests = "Gpu*:*OverNccl" if machine.on_gpu else "GpuModelTest.Graphs*"
    return show(BIN / "gpu_tests", f"--gtest_filter={tests}")


def sanitizer(machine: Machine) -> bool:
    tests: list[str | Path] = [
        BIN / "gpu_tests",
        f"--gtest_filter={SMALL_TESTS}",
        "--gtest_brief=1",
    ]
    if not machine.on_gpu:
        print("`compute-sanitizer` needs a GPU, so its tests run under the emulator's guards.\n")
        return show(*tests)
    program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if program is None:
        print("`compute-sanitizer` is not installed. It comes with the CUDA toolkit.")
        return False
    ours = ["--kernel-name", "kns=canvass", "--error-exitcode", "1", "--print-limit", "10"]
    passed = [
        show(program, "--tool", tool, *ours, *tests, PYTORCH_NO_CUDA_MEMORY_CACHING="1")
        for tool in ("memcheck", "racecheck")
    ]
    return all(passed)


def serve(machine: Machine) -> bool:
    name, _ = machine.describe("hybrid")
    print(f"`canvass serve` with default flags, on the shape of {name}.\n")
    print(
        "| Callers | Shape | Answers a second | Tokens a second | p50, ms | p99, ms | Unanswered |"
    )
    print("|--:|---|--:|--:|--:|--:|--:|")
    seconds = 3 if machine.on_gpu else 1
    passed = True
    with run_server(f"--model={machine.model('hybrid')}", "--http-port=0") as server:
        for callers, state in [(1, 128), (32, 128), (8, 1100)]:
            shape = f"state={state},questions=6,words=4"
            flags = [f"--concurrency={callers}", f"--seconds={seconds}", "--warmup=0.5"]
            total = send_load(server, f"--shape={shape}", *flags)["total"]
            lost = total["sent"] - total["answered"]
            passed = passed and lost == 0 and total["answered"] > 0
            ms = total["latency_ms"] or {"p50": 0, "p99": 0}
            print(
                f"| {callers} | {shape} | {total['answers_per_second']:.1f} "
                f"| {total['computed_tokens_per_second']:.0f} | {ms['p50']:.1f} | {ms['p99']:.1f} "
                f"| {lost} |"
            )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        metrics = opener.open(f"{server.url}/metrics").read().decode().splitlines()
        wanted = tuple(
            f"canvass_worker_{name}" for name in ("gpu", "kernel", "passes", "cache_cap")
        )
        print("\n```", *(line for line in metrics if line.startswith(wanted)), "```", sep="\n")
        print(server.log()[:4000], file=sys.stderr)
    return passed


def profile(machine: Machine) -> bool:
    name, _ = machine.describe("dense")
    print(f"The shape of {name}, with a diffusion mode so that it has every strategy.\n")
    return show(
        BIN / "canvass",
        "profile",
        f"--model={machine.model('dense')}",
        "--diffusion=causal_prefix",
        f"--mask-id={SPARE_TOKEN}",
        f"--seconds={20 if machine.on_gpu else 1}",
        f"--svg={machine.results / 'crossovers.svg'}",
    )


# Each with its time limit in seconds. The most telling come first.
STEPS: dict[str, tuple[Callable[[Machine], bool], int]] = {
    "parity": (parity, 60),
    "hybrid": (functools.partial(latency, kind="hybrid"), 75),
    "kernels": (time_by_kernel, 35),
    "serve": (serve, 55),
    "dense": (functools.partial(latency, kind="dense"), 55),
    "profile": (profile, 50),
    "experts": (functools.partial(latency, kind="experts"), 70),
    "sanitizer": (sanitizer, 70),
}
