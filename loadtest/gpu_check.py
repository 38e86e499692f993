"""Builds the engine against the PyTorch at hand, runs its GPU tests, and times it.

It needs PyTorch, nvcc and CMake; the benchmark also needs `transformers`.
"""

import argparse
import importlib.util
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from loadtest.shapes import SHAPES, Shape
from tests.support.processes import ROOT

GPU_SHAPES = SHAPES | {"qwen3-4b": Shape(36, 2560, 9728, 32, 8, 128, 151936)}
QUESTION_TOKENS = 24
SOURCES = {"ABSL": "abseil-cpp", "NLOHMANN_JSON": "json", "GTEST": "googletest"}
# Of the spread of the logits. Both sides round to bf16, in different places.
TOLERANCE = 0.25


@dataclass(frozen=True)
class Request:
    state: list[int]
    questions: list[list[int]]
    labels: list[int]
    together: int
    rounds: int

    @staticmethod
    def make(shape: Shape, state: int, questions: int, together: int, rounds: int) -> "Request":
        generator = random.Random(0)

        def tokens(count: int) -> list[int]:
            return generator.choices(range(shape.vocabulary), k=count)

        asked = [tokens(QUESTION_TOKENS) for _ in range(questions)]
        return Request(tokens(state), asked, tokens(4), together, rounds)

    def operations(self, shape: Shape) -> int:
        return shape.operations(len(self.state), len(self.questions), QUESTION_TOKENS, cached=False)


def build(folder: Path, sources: Path | None) -> None:
    packages = Path(torch.__file__).parent.parent
    major, minor = torch.cuda.get_device_capability() if torch.cuda.is_available() else (9, 0)
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_FLAGS_RELEASE": "-O2 -DNDEBUG",
        "CMAKE_UNITY_BUILD": "ON",
        "CMAKE_PREFIX_PATH": f"{packages / 'torch'};{packages / 'nvidia' / 'nccl'};{sys.prefix}",
        "CMAKE_CUDA_ARCHITECTURES": f"{major}{minor}",
        "CANVASS_CUDA": "ON",
        "CANVASS_FETCH": "ON",
        "CANVASS_PROGRAMS": "OFF",
        "CANVASS_TUNED_CPU": "OFF",
    }
    if sources:
        for name, subfolder in SOURCES.items():
            settings[f"FETCHCONTENT_SOURCE_DIR_{name}"] = str(sources.resolve() / subfolder)
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    generator = ["-GNinja"] if shutil.which("ninja") else []
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, *generator, *flags], check=True)
    jobs = f"--parallel={len(os.sched_getaffinity(0))}"
    targets = ["--target", "gpu_tests", "engine-bench"]
    subprocess.run(["cmake", "--build", folder, jobs, *targets], check=True)


def median_ms(work: Callable[[], object], device: str, rounds: int) -> float:
    times = []
    for _ in range(rounds + 2):
        start = time.perf_counter()
        work()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times[2:])


def operations_per_ms(device: str) -> float:
    size = 256 if device == "cpu" else 8192
    matrix = torch.randn(size, size, dtype=torch.bfloat16, device=device)
    return 2 * size**3 / median_ms(lambda: matrix @ matrix.T, device, 10)


@torch.no_grad()  # type: ignore[untyped-decorator]
def run_transformers(model: Any, request: Request, device: str) -> tuple[Any, float]:
    """The logits and the time of one batch with a whole prompt for each question."""
    prompts = torch.tensor([request.state + question for question in request.questions])

    def answer() -> Any:
        logits = model(prompts.to(device), use_cache=False, logits_to_keep=1).logits
        return logits[:, 0, request.labels].flatten().float().cpu()

    return answer(), median_ms(answer, device, request.rounds)


def benchmark(folder: Path, shape: Shape, device: str, rounds: int) -> tuple[list[str], bool]:
    """The lines of the report, and whether the logits agree and every path stayed on."""
    import transformers

    from loadtest.checkpoints import random_weights, write_safetensors

    requests = [Request.make(shape, 256, 6, 1, rounds), Request.make(shape, 300, 12, 24, rounds)]
    with tempfile.TemporaryDirectory() as scratch:
        with torch.device(device):
            write_safetensors(shape, random_weights(shape, "bf16"), Path(scratch))
        path = Path(scratch, "requests.json")
        path.write_text(json.dumps([asdict(request) for request in requests]))
        program = folder / "tests" / "worker" / "cuda" / "engine-bench"
        ours = json.loads(subprocess.check_output([program, scratch, device, path]))
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(scratch, dtype="bfloat16")
        theirs = [run_transformers(model.to(device), request, device) for request in requests]

    rate = operations_per_ms(device)
    lines = [
        f"{ours['summary']}; bf16 products reach {rate / 1e9:.3g} Top/s.",
        f"Questions have {QUESTION_TOKENS} tokens, and no state is cached.",
        "",
        "| Request | At once | ms each | States a second | `transformers`, one at a time, ms "
        "| Limit, ms | Largest difference / spread of logits |",
        "|---|---|---|---|---|---|---|",
    ]
    agrees = True
    for request, result, (logits, their_ms) in zip(requests, ours["results"], theirs, strict=True):
        ms = statistics.median(result["ms"]) / request.together
        difference = (torch.tensor(result["logits"]) - logits).abs().max() / logits.std()
        agrees = agrees and bool(difference < TOLERANCE)
        lines.append(
            f"| {len(request.state)} tokens, {len(request.questions)} questions "
            f"| {request.together} | {ms:.2f} | {1000 / ms:.1f} | {their_ms:.2f} "
            f"| {request.operations(shape) / rate:.2f} | {difference:.3f} |"
        )
    off = [name for name, on in ours.get("enabled", {}).items() if not on]
    if "passes" in ours:
        lines += ["", f"Passes: {ours['passes']}. Switched off: {', '.join(off) or 'nothing'}."]
    return lines, agrees and not off


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument("--shape", choices=GPU_SHAPES, default="qwen3-4b")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--report", type=Path, default=ROOT / "build-gpu-check" / "report.md")
    parser.add_argument(
        "--sources",
        type=Path,
        help=f"a folder with checkouts of {', '.join(SOURCES.values())}; else they are fetched",
    )
    parser.add_argument(
        "--without-gpu", action="store_true", help="emulate the GPU in the tests, and time the CPU"
    )
    options = parser.parse_args()
    if torch.version.cuda is None:
        parser.error(f"PyTorch {torch.__version__} was built without CUDA")
    if not (torch.cuda.is_available() or options.without_gpu):
        parser.error("PyTorch finds no GPU (see --without-gpu)")
    if options.without_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""

    start = time.monotonic()
    folder = ROOT / "build-gpu-check"
    build(folder, options.sources)
    tests = subprocess.run(
        [folder / "tests" / "worker" / "cuda" / "gpu_tests", "--gtest_brief=1"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    lines = ["# GPU check", "", f"PyTorch {torch.__version__}", "", "## Tests", ""]
    lines += ["```", tests.stdout.strip(), "```", "", f"## Benchmark: {options.shape}", ""]
    passed = tests.returncode == 0
    if importlib.util.find_spec("transformers") is None:
        lines.append("Skipped: it needs `transformers`.")
    else:
        try:
            device = "cpu" if options.without_gpu else "cuda"
            table, agrees = benchmark(folder, GPU_SHAPES[options.shape], device, options.rounds)
        except subprocess.CalledProcessError as error:
            table, agrees = [f"engine-bench ended with status {error.returncode}."], False
        lines += table
        passed = passed and agrees
    lines += ["", f"{'Passed' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s."]
    options.report.write_text("\n".join(lines) + "\n")
    print(options.report.read_text())
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
