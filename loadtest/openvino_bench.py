"""Times Canvass, OpenVINO GenAI and the limit in one run, on a real dense model in int8."""

import argparse
import itertools
import json
import math
import os
import random
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy
import openvino
import openvino_genai
import tokenizers

from loadtest.contestants import Canvass, Request
from loadtest.figures import cpu_name, summary, table_row, timed
from loadtest.limit import Limit
from loadtest.shapes import Shape
from tests.support.processes import ROOT, run_worker

QUESTION_TOKENS = 24
CACHE_GIB = 1
TRIALS = 3  # Of each setting, against each other one that it meets.
# Of the probability of the peer's likeliest token, on average. Each rounds to int8 in its own way.
MAX_DISAGREEMENT = 0.1
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    # The default precision is bf16 on a CPU that has it.
    "groups of 128": {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 128},
    "groups of 256": {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 256},
    "f32, groups of 128": {
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128,
    },
    "f32, unquantised inputs": {
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    },
}


class OpenVino:
    """Continuous batching with prefix caching, and one new token for each question."""

    def __init__(self, folder: Path, threads: int, settings: dict[str, Any]) -> None:
        scheduler = openvino_genai.SchedulerConfig()
        scheduler.enable_prefix_caching = True
        scheduler.cache_size = CACHE_GIB
        scheduler.max_num_batched_tokens = 1024
        properties = settings | {"INFERENCE_NUM_THREADS": threads}
        self.pipeline = openvino_genai.ContinuousBatchingPipeline(
            folder, scheduler, "CPU", properties
        )
        self.config = openvino_genai.GenerationConfig(max_new_tokens=1, ignore_eos=True, logprobs=1)

    def run(self, request: Request) -> list[tuple[int, float]]:
        """Each question's likeliest token and its probability. The first fills the cache."""
        prompts = [openvino.Tensor(numpy.array([request.state + q])) for q in request.questions]
        groups = [prompts] if request.cached else [prompts[:1], prompts[1:]]
        results = [
            r for g in groups if g for r in self.pipeline.generate(g, [self.config] * len(g))
        ]
        return [(result.m_generation_ids[0][0], math.exp(result.m_scores[0])) for result in results]


def export(model: str) -> Path:
    """The export is kept, since it takes minutes."""
    folder = ROOT / "build" / "openvino" / model.replace("/", "--")
    if not (folder / "done").exists():
        flags = ["--task=text-generation-with-past", "--weight-format=int8", "--sym"]
        command = ["optimum-cli", "export", "openvino", f"--model={model}", *flags, str(folder)]
        subprocess.run(command, check=True, stdout=sys.stderr)
        (folder / "done").touch()
    return folder


def shape_of(model: str) -> Shape:
    config = json.loads(Path(huggingface_hub.hf_hub_download(model, "config.json")).read_text())
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    sizes = (config["num_hidden_layers"], hidden, config["intermediate_size"], heads)
    head = config.get("head_dim") or hidden // heads
    return Shape(*sizes, config["num_key_value_heads"], head, config["vocab_size"])


class Texts:
    """Pieces of the licence, on which a real model has opinions. No two start alike."""

    def __init__(self, model: str) -> None:
        path = huggingface_hub.hf_hub_download(model, "tokenizer.json")
        text = " ".join((ROOT / "LICENSE").read_text().split())
        self.tokens: list[int] = tokenizers.Tokenizer.from_file(path).encode(text).ids * 4
        self.firsts = itertools.count(1000)
        self.random = random.Random(0)

    def take(self, count: int) -> list[int]:
        start = self.random.randrange(len(self.tokens) - count)
        return [next(self.firsts), *self.tokens[start : start + count - 1]]

    def request(self, state: list[int], questions: int, cached: bool) -> Request:
        return Request(state, [self.take(QUESTION_TOKENS) for _ in range(questions)], cached)


def disagreement(canvass: Canvass, request: Request, theirs: list[tuple[int, float]]) -> float:
    job = canvass.job(request.state, request.questions, "single_pass")
    for node, (token, _) in zip(job.score.nodes[1:], theirs, strict=True):
        node.labels[:] = [token]
        node.extras.add(log_sum_exp=True)
    [reply] = canvass.stub.Run(job)
    pairs = zip(reply.score.logits, reply.score.extras, theirs, strict=True)
    return statistics.mean(abs(math.exp(x - total.values[0]) - p) for x, total, (_, p) in pairs)


def quickest_peer(options: argparse.Namespace, texts: Texts) -> tuple[str, OpenVino]:
    """Each setting takes turns with the best so far, since a shared core's speed wanders."""
    folder = export(options.model)
    peers: dict[str, OpenVino] = {}
    for setting, properties in SETTINGS.items():
        peers[setting] = OpenVino(folder, options.threads, properties)
        peers[setting].run(texts.request(texts.take(32), 1, False))
        seconds = dict.fromkeys(peers, math.inf)
        for name in TRIALS * list(peers):
            took, _ = timed(partial(peers[name].run, texts.request(texts.take(256), 4, False)))
            seconds[name] = min(seconds[name], took)
        times = "; ".join(f"{name}: {took:.2f} s" for name, took in seconds.items())
        print(f"OpenVINO with {times}", file=sys.stderr)
        best = min(seconds, key=seconds.__getitem__)
        peers = {best: peers[best]}
    return peers.popitem()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench openvino", description=__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-3.3-2b-instruct")
    parser.add_argument("--threads", type=int, default=os.process_cpu_count())
    parser.add_argument("--states", type=int, nargs="+", default=[512], help="their tokens")
    parser.add_argument("--questions", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    shape, texts = shape_of(options.model), Texts(options.model)
    setting, peer = quickest_peer(options, texts)
    limit = Limit(shape, "int8", options.threads)
    print(f"{options.model} in int8, {options.threads} threads of {cpu_name()}")
    print(f"Peer: OpenVINO GenAI {openvino_genai.__version__} with {setting}")
    print("\n| State tokens | State | Questions | Seconds | Of the limit | × OpenVINO |")
    print("|--:|---|--:|--:|--:|--:|")
    flags = [f"--model={options.model}", "--dtype=int8", f"--threads={options.threads}"]
    with run_worker(*flags, f"--cache-size={CACHE_GIB}GiB") as worker:
        canvass = Canvass(worker.address)
        for run in (canvass.run, peer.run):
            run(texts.request(texts.take(64), 2, False))
        for tokens, count in itertools.product(options.states, options.questions):
            times: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
            for _ in range(options.repeats):
                limit.measure()  # A shared machine may be slow during any one measurement.
                state = texts.take(tokens)
                for cached, pairs in times.items():
                    request = texts.request(state, count, cached)
                    ours, _ = timed(partial(canvass.run, request))
                    theirs, answers = timed(partial(peer.run, request))
                    pairs.append((ours, theirs))
            for cached, pairs in times.items():
                least = limit.seconds(tokens, count, QUESTION_TOKENS, cached)
                cells = [f"{statistics.median(ours for ours, _ in pairs):.2f}"]
                cells.append(summary([least / ours for ours, _ in pairs], ".0%"))
                cells.append(summary([theirs / ours for ours, theirs in pairs], ".2f"))
                print(table_row(tokens, "cached" if cached else "new", count, *cells))
        gap = disagreement(canvass, request, answers)
        print(f"\nIn the last cell, probabilities differ by {gap:.3f} on average")
        print(f"Limit: {limit.best('operations_per_second') / 1e9:.0f} Gop/s")
        print(f"The worker's peak memory: {worker.peak_memory_bytes() / 2**30:.2f} GiB")
    if not gap <= MAX_DISAGREEMENT:
        sys.exit("the contestants do not agree, so their times cannot be compared")


if __name__ == "__main__":
    main()
