"""Times every optimisation alone and with each other one, and checks that the outputs agree."""

import argparse
import contextlib
import functools
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from loadtest import invoices
from tests.support.processes import BIN, ROOT, post, run_server

Names = tuple[str, ...]
NOISE = 1.1  # A pair is flagged if it takes longer than this times its better part.
NUM_KEYS = 20_000
LABELLED = [str(ROOT / "examples" / "labelled.csv"), f"--questions={ROOT}/examples/ticket.json"]


class Setup(NamedTuple):
    """The defaults switch everything off."""

    dtype: str = "f32"
    ranks: int = 1
    adapter: bool = False
    cached: bool = False
    callers: int = 1
    strategy: str = "fork_kv"
    calibrated: bool = False
    schema: bool = False
    forced: bool = False
    drafter: str = "none"

    def meaning(self) -> "Setup":
        """Only what is meant to change the outputs."""
        return Setup(adapter=self.adapter, calibrated=self.calibrated, schema=self.schema)


OPTIMISATIONS: dict[str, dict[str, Any]] = {
    "prefix cache": {"cached": True},
    "batching": {"callers": 8},
    "strategy": {"strategy": "auto"},
    "precision": {"dtype": "int8"},
    "tensor parallelism": {"ranks": 2},
    "adapter": {"adapter": True},
    "calibration head": {"calibrated": True},
    "grammar": {"schema": True},
    "forced text": {"schema": True, "forced": True},
    "speculation": {"drafter": "ngram"},
}


def setup_of(names: Names) -> Setup:
    return Setup(**{key: value for name in names for key, value in OPTIMISATIONS[name].items()})


def flagged(seconds: dict[Names, float]) -> list[Names]:
    pairs = (names for names in seconds if len(names) == 2)
    return [p for p in pairs if seconds[p] > NOISE * min(seconds[p[:1]], seconds[p[1:]])]


def canvass(*arguments: str) -> None:
    subprocess.run([BIN / "canvass", *arguments], check=True, stdout=sys.stderr)


def with_even_heads(model: str, folder: Path) -> Path:
    """A copy that two ranks can share: an odd number of heads gets more, which are all zeros."""
    import huggingface_hub
    import safetensors.torch
    import torch

    patterns = ["*.json", "*.jinja", "*.safetensors"]
    source = Path(
        model
        if Path(model).is_dir()
        else huggingface_hub.snapshot_download(model, allow_patterns=patterns)
    )
    config = json.loads((source / "config.json").read_text())
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    if groups % 2 == 0:
        return source
    folder.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
        (folder / name).symlink_to(source / name)
    config = {"head_dim": config["hidden_size"] // heads} | config
    config |= {"num_attention_heads": heads + heads // groups, "num_key_value_heads": groups + 1}
    (folder / "config.json").write_text(json.dumps(config))
    weights = safetensors.torch.load_file(source / "model.safetensors")
    for name, tensor in weights.items():
        if "self_attn" in name:
            axis = int("o_proj" in name)
            zeros = torch.zeros_like(tensor.narrow(axis, 0, tensor.shape[axis] // groups))
            weights[name] = torch.cat([tensor, zeros], axis)
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return folder


class Rig:
    """Starts each server that is needed once. Each key has a cache of its own."""

    def __init__(self, model: str, folder: Path, stack: contextlib.ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.model = f"--model={with_even_heads(model, folder / 'model')}"
        self.keys: Iterator[str] = (f"key-{i}" for i in range(NUM_KEYS))
        (folder / "keys").write_text("".join(f"key-{i}\n" for i in range(NUM_KEYS)))
        self.url = functools.cache(self.start)

    def start(self, dtype: str, ranks: int, adapter: bool) -> str:
        flags = [self.model, f"--dtype={dtype}"]
        if adapter:
            flags.append(f"--adapter={self.folder}/adapter")
            if not (self.folder / "adapter").exists():
                canvass(
                    "tune",
                    *LABELLED,
                    self.model,
                    "--epochs=1",
                    "--limit=8",
                    "-o",
                    f"{self.folder}/adapter",
                )
        calibration = self.folder / f"{dtype}-{adapter}.json"
        if not calibration.exists():
            canvass("calibrate", *LABELLED, *flags, "-o", str(calibration))
        flags += [
            f"--calibration={calibration}",
            f"--api-keys={self.folder}/keys",
            f"--tensor-parallel={ranks}",
        ]
        flags += [
            f"--threads={max(1, (os.process_cpu_count() or 1) // ranks)}",
            "--cache-size=256MiB",
            "--log-requests=none",
        ]
        return self.stack.enter_context(run_server(*flags)).url

    def run(self, setup: Setup) -> tuple[float, list[float], list[str]]:
        """The seconds, probabilities and texts of two requests and a generation for each state."""
        url = self.url(setup.dtype, setup.ranks, setup.adapter)
        questions = json.loads((ROOT / "examples" / "ticket.json").read_text())["questions"]
        options = {"strategy": setup.strategy, "uncalibrated": not setup.calibrated}
        generation: dict[str, Any] = {
            "prompt": invoices.PROMPT,
            "max_new_tokens": 24,
            "drafter": setup.drafter,
            "forced_text": setup.forced,
        }
        generation |= {"json_schema": invoices.SCHEMA} if setup.schema else {"ignore_eos": True}
        calls: list[tuple[str, dict[str, Any], str]] = []
        shared = next(self.keys)
        for text in invoices.TEXTS[:2]:
            bodies: list[tuple[str, dict[str, Any]]] = [
                ("systemone", {"questions": {q: questions[q]}, "x_options": options})
                for q in ("team", "refund")
            ]
            for route, body in [*bodies, ("generate", generation)]:
                calls.append(
                    (
                        f"{url}/v1/{route}",
                        body | {"state": text},
                        shared if setup.cached else next(self.keys),
                    )
                )
        start = time.perf_counter()
        with ThreadPoolExecutor(setup.callers) as pool:
            replies = list(pool.map(lambda call: post(*call), calls))
        seconds = time.perf_counter() - start
        answers = [answer for reply in replies for answer in reply.get("answers", {}).values()]
        numbers = [p for a in answers for p in (a.get("probabilities") or {"": a["noul"]}).values()]
        return seconds, numbers, [reply["text"] for reply in replies if "text" in reply]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-pairs", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--only", nargs="+", choices=OPTIMISATIONS, default=list(OPTIMISATIONS))
    options = parser.parse_args()
    cells = [names for count in range(3) for names in itertools.combinations(options.only, count)]

    times: dict[Names, list[float]] = defaultdict(list)
    gaps: dict[str, float] = defaultdict(float)
    faults = set()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        rig = Rig(options.model, Path(folder), stack)
        reference = functools.cache(rig.run)
        for names in cells * options.repeats:
            setup = setup_of(names)
            _, wanted_numbers, wanted_texts = reference(setup.meaning())
            seconds, numbers, texts = rig.run(setup)
            times[names].append(seconds)
            gap = max(abs(a - b) for a, b in zip(numbers, wanted_numbers, strict=True))
            gaps[setup.dtype] = max(gaps[setup.dtype], gap)
            # Rounding may change a greedy token, and then all that follow.
            if gap > 0.2 if setup.dtype != "f32" else gap > 1e-3 or texts != wanted_texts:
                faults.add(f"{' + '.join(names)} disagrees: by {gap:.1e}, and wrote {texts}")

    # Not the quickest run: a shared core has fast spells, which only some cells would meet.
    usual = {names: statistics.median(each) for names, each in times.items()}
    slow = flagged(usual)
    print(f"With everything off: {usual[()]:.2f} s. Probabilities differ by up to {dict(gaps)}\n")
    print(f"| | {' | '.join(options.only)} |\n|---" + "|--:" * len(options.only) + "|")
    for i, row in enumerate(options.only):
        keys: list[Names] = [*((column, row) for column in options.only[:i]), (row,)]
        texts = [f"{usual[()] / usual[key]:.2f}{' ⚑' * (key in slow)}" for key in keys]
        print(f"| {row} | {' | '.join(texts + [''] * (len(options.only) - len(texts)))} |")
    sys.exit("\n".join(sorted(faults)) or 0)


if __name__ == "__main__":
    main()
