"""Times Canvass, llama.cpp and the matrix-multiply limit in one run, on random weights."""

import argparse
import itertools
import os
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from loadtest import checkpoints
from loadtest.contestants import Canvass, LlamaCpp, Request, Settings, check_agreement
from loadtest.figures import cpu_name, softmax, summary, table_row, timed
from loadtest.limit import WEIGHT_BYTES, Limit
from loadtest.shapes import SHAPES
from tests.support.processes import run_worker

GIB = 1 << 30

Logits = list[list[float]]


class Cell(NamedTuple):
    state: int
    questions: int
    cached: bool = False


class Benchmark:
    def __init__(
        self, options: argparse.Namespace, canvass: Canvass, peer: LlamaCpp | None
    ) -> None:
        self.options, self.canvass, self.peer = options, canvass, peer
        self.shape = SHAPES[options.shape]
        self.headline = Cell(*options.headline)
        self.random = random.Random(0)
        # No two states or questions start alike, so only a repeated state can hit the cache.
        self.first_tokens = itertools.count(1)
        self.state: list[int] = []
        self.peer_settings: list[Settings] = []  # The best with flash attention, and without.
        self.limit = Limit(self.shape, options.dtype, options.threads)
        self.worst_disagreement = 0.0
        self.own_seconds: dict[Cell, list[float]] = defaultdict(list)
        self.peer_seconds: dict[Cell, list[float]] = defaultdict(list)
        self.sustained: list[float] = []  # oneDNN's rate just before each run of the headline.

    def request(self, cell: Cell) -> Request:
        def tokens(count: int) -> list[int]:
            rest = self.random.choices(range(self.shape.vocabulary), k=count - 1)
            return [next(self.first_tokens) % self.shape.vocabulary, *rest]

        if not cell.cached:
            self.state = tokens(cell.state)
        questions = [tokens(self.options.question_tokens) for _ in range(cell.questions)]
        return Request(self.state, questions, cell.cached)

    def time_peer(
        self, peer: LlamaCpp, settings: Settings, request: Request
    ) -> tuple[float, Logits]:
        peer.prepare(settings, request)
        return timed(peer.run)

    def warm_up(self) -> None:
        """Runs both, and finds the peer's fastest micro-batches for the headline cell."""
        for _ in range(self.options.warm_ups):
            self.canvass.run(self.request(Cell(512, 1)))
        if self.peer is None:
            return
        for flash in self.options.flash:
            seconds = {}
            for settings in (Settings(size, flash == "on") for size in self.options.micro_batches):
                requests = [self.request(self.headline) for _ in range(self.options.sweep_runs)]
                runs = [self.time_peer(self.peer, settings, request) for request in requests]
                seconds[settings] = min(taken for taken, _ in runs)
                print(f"llama.cpp with {settings}: {seconds[settings]:.2f} s", file=sys.stderr)
            self.peer_settings.append(min(seconds, key=seconds.__getitem__))
            self.peer.keep_only(self.peer_settings)

    def measure(self, cell: Cell) -> None:
        request = self.request(cell)
        seconds, logits = timed(lambda: self.canvass.run(request))
        self.own_seconds[cell].append(seconds)
        if self.peer:
            runs = [self.time_peer(self.peer, each, request) for each in self.peer_settings]
            seconds, peer_logits = min(runs)
            self.peer_seconds[cell].append(seconds)
            print(self.row(cell), file=sys.stderr)
            ours, theirs = ([p for x in each for p in softmax(x)] for each in (logits, peer_logits))
            difference = check_agreement(ours, theirs, self.shape, self.options.dtype)
            self.worst_disagreement = max(self.worst_disagreement, difference)
        else:
            print(self.row(cell), file=sys.stderr)

    def cells(self, state: int) -> list[Cell]:
        """In the order to run them: a cached cell reuses the last new state."""
        options = self.options
        if state in options.thin:
            cached = [Cell(state, count, cached=True) for count in options.questions]
            return [Cell(state, max(options.questions)), *cached]
        cells = []
        usual = 1 if state in options.once else options.repeats
        for new in (Cell(state, count) for count in options.questions):
            repeats = options.headline_repeats if new == self.headline else usual
            cells += [new, new._replace(cached=True)] * repeats
        return cells

    def run(self) -> None:
        self.warm_up()
        for state in self.options.states:
            self.limit.measure()
            for cell in self.cells(state):
                if cell == self.headline:
                    self.limit.measure()
                    self.sustained.append(self.limit.runs[-1]["sustained_per_second"])
                self.measure(cell)

    def row(self, cell: Cell) -> str:
        own, peer = self.own_seconds[cell], self.peer_seconds[cell]
        limit = self.limit.seconds(
            cell.state, cell.questions, self.options.question_tokens, cell.cached
        )
        return table_row(
            cell.state,
            "cached" if cell.cached else "new",
            cell.questions,
            f"{statistics.median(own):.3f}",
            summary([limit / seconds for seconds in own], ".0%"),
            summary([theirs / ours for theirs, ours in zip(peer, own, strict=False)], ".2f"),
        )

    def report(self) -> None:
        options, limit = self.options, self.limit.runs[0]
        print(f"{options.shape} in {options.dtype}, {options.threads} threads of {cpu_name()}")
        print(
            f"Limit: oneDNN {limit['onednn']} in {limit['dtype']}, "
            f"{self.limit.best('operations_per_second') / 1e9:.1f} Gop/s, "
            f"{self.limit.best('bytes_per_second') / 1e9:.1f} GB/s"
        )
        if self.sustained:
            operations = self.shape.operations(*self.headline[:2], options.question_tokens, False)
            pairs = zip(self.own_seconds[self.headline], self.sustained, strict=True)
            shares = [operations / seconds / rate for seconds, rate in pairs]
            print(f"The headline against oneDNN over the second before: {summary(shares, '.0%')}")
        if self.peer:
            print(f"Peer: {self.peer.describe()}, the quickest of {self.peer_settings}")
            print(f"Probabilities agree within {self.worst_disagreement:.4f}")
        print("\n| State tokens | State | Questions | Seconds | Of the limit | × llama.cpp |")
        print("|--:|---|--:|--:|--:|--:|")
        for cell in sorted(self.own_seconds, key=lambda c: (c.state, c.cached, c.questions)):
            print(self.row(cell))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("--shape", choices=SHAPES, default="qwen3-0.6b")
    add("--dtype", choices=WEIGHT_BYTES, default="bf16", help="int8 meets the peer's Q8_0")
    add("--threads", type=int, default=os.process_cpu_count())
    add("--states", type=int, nargs="+", default=[64, 512, 4096], help="state lengths in tokens")
    add("--questions", type=int, nargs="+", default=[1, 4, 16, 64], help="question counts")
    add("--question-tokens", type=int, default=24)
    add("--repeats", type=int, default=3)
    add("--headline", type=int, nargs=2, default=[512, 16], help="its tokens and its questions")
    add("--headline-repeats", type=int, default=5)
    # The default touches all of a 1 GiB cache, as a server soon has.
    add("--warm-ups", type=int, default=20, help="states of 512 tokens to read first")
    add("--sweep-runs", type=int, default=2, help="for each of the peer's settings")
    add("--once", type=int, nargs="+", default=[], help="state lengths whose cells run once")
    add("--thin", type=int, nargs="+", default=[], help="state lengths to read only once")
    add("--micro-batches", type=int, nargs="+", default=[256, 512, 1024, 2048])
    add("--flash", choices=["off", "on"], nargs="+", default=["off", "on"], help="for the peer")
    add("--strategy", choices=["single_pass", "fork_kv"], default="single_pass")
    add("--cache-gib", type=int, default=1)
    add("--no-peer", action="store_true", help="leave llama.cpp out")
    add("--memory", action="store_true", help="give each cell's peak memory, and time nothing")
    return parser.parse_args()


def report_memory(options: argparse.Namespace, flags: list[str]) -> None:
    with run_worker(*flags):
        pass  # The first start takes a profile, whose passes would set the peak.
    rows = ["| State tokens | Questions | Peak MiB |", "|--:|--:|--:|"]
    for cell in itertools.starmap(Cell, itertools.product(options.states, options.questions)):
        with run_worker(*flags) as worker:
            benchmark = Benchmark(options, Canvass(worker.address, options.strategy), None)
            benchmark.canvass.run(benchmark.request(cell))
            rows.append(table_row(cell.state, cell.questions, worker.peak_memory_bytes() >> 20))
    print("\n".join(rows))


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as profiles:
        folder, shape = Path(name), SHAPES[options.shape]
        weights = checkpoints.random_weights(shape, options.dtype)
        checkpoints.write_safetensors(shape, weights, folder)
        peer = None
        if not options.no_peer and not options.memory:
            checkpoints.write_gguf(shape, weights, folder / "model.gguf", options.dtype == "int8")
            questions = max(*options.questions, options.headline[1])
            tokens = max(*options.states, options.headline[0]) + questions * options.question_tokens
            peer = LlamaCpp(folder / "model.gguf", options.threads, tokens, questions + 1)
        del weights

        flags = [f"--model={folder}", f"--dtype={options.dtype}", f"--threads={options.threads}"]
        flags += [f"--cache-size={options.cache_gib}GiB", f"--profile-dir={profiles}"]
        flags += ["--weights-dir=none", "--short-profile-seconds=0.1"]
        if options.memory:
            report_memory(options, flags)
            return
        with run_worker(*flags) as worker:
            benchmark = Benchmark(options, Canvass(worker.address, options.strategy), peer)
            benchmark.run()
            benchmark.report()
            print(
                f"\nThe worker's peak memory: {worker.peak_memory_bytes() / GIB:.2f} GiB, with "
                f"{(folder / 'model.safetensors').stat().st_size / GIB:.2f} GiB of weights and a "
                f"cache budget of {options.cache_gib} GiB"
            )


if __name__ == "__main__":
    main()
