"""Times the engine on single requests, beside `transformers` and the device's own limit."""

import copy
import importlib.util
import json
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import torch

from loadtest.gpu.machine import Machine
from loadtest.shapes import Shape
from tests.support.processes import BIN

SIZES = [(256, 6), (2200, 5)]  # The tokens of a state, and its questions.
QUESTION_TOKENS = 24
# Of the spread of the logits. Both sides round to bf16, in different places.
TOLERANCE = 0.25
# These two need a certain card or shape, and have kernels of our own behind them.
LIBRARY_PATHS = {"flash_attention", "library_grouped_product"}


@dataclass(frozen=True)
class Request:
    state: list[int]
    questions: list[list[int]]
    labels: list[int]
    cached: bool
    rounds: int
    by_kernel: bool

    def __str__(self) -> str:
        return f"{len(self.state):,} {'cached' if self.cached else 'new'} × {len(self.questions)}"


def make_requests(machine: Machine, shape: Shape, by_kernel: bool) -> list[Request]:
    generator = random.Random(0)

    def tokens(count: int) -> list[int]:
        return generator.choices(range(shape.vocabulary), k=count)

    rounds = 20 if machine.on_gpu and not by_kernel else 1
    requests = []
    for state, questions in SIZES:
        text = tokens(state), [tokens(QUESTION_TOKENS) for _ in range(questions)], tokens(4)
        requests += [Request(*text, cached, rounds, by_kernel) for cached in (False, True)]
    return requests


def run_engine(machine: Machine, kind: str, requests: list[Request]) -> Iterator[dict[str, Any]]:
    """The lines of `engine-bench`, as they come."""
    path = machine.scratch / "requests.json"
    path.write_text(json.dumps([asdict(request) for request in requests]))
    command = [str(BIN / "engine-bench"), str(machine.model(kind)), machine.device, str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        yield from map(json.loads, process.stdout or [])
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, "engine-bench")


def median_ms(work: Callable[[], object], machine: Machine) -> float:
    times = []
    for _ in range(6 if machine.on_gpu else 2):
        start = time.perf_counter()
        work()
        if machine.on_gpu:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times[1:])


def measure_limits(machine: Machine) -> tuple[float, float]:
    """The operations of a large bf16 product, and the bytes of a large copy, in a millisecond."""
    size = 8192 if machine.on_gpu else 256
    matrix = torch.randn(size, size, dtype=torch.bfloat16, device=machine.device)
    large = matrix.repeat(8, 1)
    return (
        2 * size**3 / median_ms(lambda: matrix @ matrix.T, machine),
        2 * large.nbytes / median_ms(large.clone, machine),
    )


def run_transformers(model: Any, request: Request, machine: Machine) -> tuple[Any, float]:
    """The logits of whole prompts, and the time to fork the state's cache for the questions."""
    state = torch.tensor([request.state], device=machine.device)
    questions = torch.tensor(request.questions, device=machine.device)

    def prefill() -> Any:
        return model(state, use_cache=True, logits_to_keep=1).past_key_values

    def answer(tokens: Any, **options: Any) -> Any:
        return model(tokens, logits_to_keep=1, **options).logits[:, 0, request.labels].float().cpu()

    def fork() -> Any:
        cache = copy.deepcopy(kept) if request.cached else prefill()
        cache.reorder_cache(questions.new_zeros(len(questions)))
        return answer(questions, past_key_values=cache)

    with torch.no_grad():
        kept = prefill()
        prompts = torch.cat([state.expand(len(questions), -1), questions], 1)
        return answer(prompts, use_cache=False).flatten(), median_ms(fork, machine)


def compare(
    machine: Machine, kind: str, requests: list[Request], ours: list[dict[str, Any]]
) -> bool:
    if importlib.util.find_spec("transformers") is None:
        print("\n`transformers` is not installed, so nothing is compared with it.")
        return True
    import transformers

    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        machine.model(kind), dtype="bfloat16"
    )
    model.to(machine.device)
    print(f"\n| Request | `transformers` {transformers.__version__}, ms | Times our time ", end="")
    print("| Largest difference / spread of logits |\n|---|--:|--:|--:|")
    agrees = True
    for request, result in zip(requests, ours, strict=True):
        logits, ms = run_transformers(model, request, machine)
        difference = (torch.tensor(result["logits"]) - logits).abs().max() / logits.std()
        agrees = agrees and bool(difference < TOLERANCE)
        ratio = ms / statistics.median(result["ms"])
        print(f"| {request} | {ms:.2f} | {ratio:.2f} | {difference:.3f} |")
    return agrees


def latency(machine: Machine, kind: str) -> bool:
    """Passes if the logits agree with `transformers`, have identical bits, and need no fallback."""
    name, shape = machine.describe(kind)
    requests = make_requests(machine, shape, by_kernel=False)
    operations_per_ms, bytes_per_ms = measure_limits(machine)
    lines = run_engine(machine, kind, requests)
    loaded = next(lines)
    print(f"Random weights in the shape of {name}, on {loaded['summary']}.")
    print(f"Questions have {QUESTION_TOKENS} tokens. Identical bits: {loaded['identical_bits']}.")
    print(f"The limit is by {operations_per_ms / 1e9:.3g} Top/s and {bytes_per_ms / 1e9:.3g} TB/s.")
    print("\n| Request | Median, ms | Least | Most | Passes | Limit, ms |\n|---|" + "--:|" * 5)
    ours = []
    for request in requests:
        ours.append(result := next(lines))
        size = len(request.state), len(request.questions), QUESTION_TOKENS
        limit = max(
            shape.operations(*size, request.cached) / operations_per_ms,
            2 * shape.layer_weights() / bytes_per_ms,
        )
        times = " | ".join(f"{of(result['ms']):.2f}" for of in (statistics.median, min, max))
        print(f"| {request} | {times} | {result['passes']} | {limit:.2f} |")
    [status] = lines
    unused = {path for path, taken in status.pop("enabled").items() if not taken}
    print(f"\nPaths not taken: {', '.join(sorted(unused)) or 'none'}. Counts: {status}.")
    # The same request has the same logits whether or not its state is cached.
    exact = all(
        new["logits"] == cached["logits"] for new, cached in zip(ours[::2], ours[1::2], strict=True)
    )
    print(f"New and cached states gave the same bits: {exact}.")
    agrees = compare(machine, kind, requests, ours)
    return agrees and exact and loaded["identical_bits"] and unused <= LIBRARY_PATHS


def time_by_kernel(machine: Machine) -> bool:
    name, shape = machine.describe("hybrid")
    requests = make_requests(machine, shape, by_kernel=True)
    print(f"One request at a time on the shape of {name}.")
    lines = run_engine(machine, "hybrid", requests)
    next(lines)
    found = []
    for request in requests:
        kernels = sorted(next(lines)["kernels"].items(), key=lambda entry: -entry[1][1])
        launches, ms = (sum(sums[i] for _, sums in kernels) for i in (0, 1))
        print(f"\n| {request}: {launches} launches in {ms:.2f} ms | Launches | ms |\n|---|--:|--:|")
        for kernel, (launches, ms) in kernels[:20]:
            print(f"| `{kernel[:110]}` | {launches} | {ms:.3f} |")
        found.append(bool(kernels))
    return len(list(lines)) == 1 and all(found)
