"""Canvass and llama.cpp behind one interface: token ids in, label logits out."""

import ctypes
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from loadtest.shapes import Shape
from tests.support.processes import protocol

LABELS = [11, 12, 13, 14]
MAX_DISAGREEMENT = 0.02
# On a random hybrid, bf16 alone moves a probability by nearly 0.02.
MAX_HYBRID_DISAGREEMENT = 0.05
# On that hybrid, each contestant's own way of rounding to eight bits moves one by over 0.1.
INT8_LEEWAY = 6


def check_agreement(ours: list[float], theirs: list[float], shape: Shape, dtype: str) -> float:
    """The largest difference between the probabilities. Stops the run if it is too large."""
    difference = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
    bound = MAX_HYBRID_DISAGREEMENT if shape.hybrid else MAX_DISAGREEMENT
    if not difference <= bound * (INT8_LEEWAY if dtype == "int8" else 1):
        sys.exit(f"the contestants' probabilities differ by {difference:.3f}")
    return difference


@dataclass(frozen=True)
class Request:
    state: list[int]
    questions: list[list[int]]
    cached: bool  # Whether the request before it had the same state.


class Canvass:
    """A real worker process, called over gRPC."""

    def __init__(self, address: str, strategy: str = "single_pass") -> None:
        self.strategy = strategy
        self.messages, stubs = protocol("canvass/worker/v1/worker")
        self.stub = stubs.WorkerStub(grpc.insecure_channel(address))
        described = self.stub.Describe(self.messages.DescribeRequest(with_profile=True))
        self.model = described.model.id
        self.strategies = [cost.name for cost in described.profile.strategies]

    def job(self, state: list[int], questions: list[list[int]], strategy: str) -> Any:
        """A RunRequest. On a joint canvas each question follows the one before."""
        name, _, joint = strategy.partition("/")
        nodes: list[dict[str, Any]] = [{"tokens": state}]
        for i, question in enumerate(questions):
            nodes.append({"parent": i if joint else 0, "tokens": question, "labels": LABELS})
        score = {"nodes": nodes, "strategy": f"STRATEGY_{name.upper()}", "joint": bool(joint)}
        return self.messages.RunRequest(model=self.model, score=score)

    def run(self, request: Request) -> list[list[float]]:
        [reply] = self.stub.Run(self.job(request.state, request.questions, self.strategy))
        if reply.timings.cached_tokens != (len(request.state) if request.cached else 0):
            raise RuntimeError(f"{reply.timings.cached_tokens} tokens came from the cache")
        logits = reply.score.logits
        return [logits[i : i + len(LABELS)] for i in range(0, len(logits), len(LABELS))]


def fill(batch: Any, rows: list[tuple[int, int, list[int], bool]]) -> None:
    """Each row is a token, its position, its sequences and whether its logits are read."""
    batch.n_tokens = len(rows)
    for i, (token, position, sequences, read) in enumerate(rows):
        batch.token[i], batch.pos[i], batch.logits[i] = token, position, read
        batch.n_seq_id[i] = len(sequences)
        for k, sequence in enumerate(sequences):
            batch.seq_id[i][k] = sequence


class Settings(NamedTuple):
    micro_batch: int
    flash: bool


class LlamaCpp:
    """libllama with a unified cache and a sequence for each question.

    The state belongs to all of them. A hybrid cannot do that, so it reads the state as a sequence
    of its own, which is then copied.
    """

    def __init__(self, path: Path, threads: int, tokens: int, sequences: int) -> None:
        import llama_cpp

        self.lib = llama_cpp
        self.silence = llama_cpp.llama_log_callback(lambda *_: None)
        llama_cpp.llama_log_set(self.silence, ctypes.c_void_p())
        llama_cpp.llama_backend_init()
        parameters = llama_cpp.llama_model_default_params()
        self.model = llama_cpp.llama_model_load_from_file(bytes(path), parameters)
        if not self.model:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        self.hybrid = llama_cpp.llama_model_is_hybrid(self.model)
        self.threads, self.tokens, self.sequences = threads, tokens, sequences
        self.batches = [llama_cpp.llama_batch_init(tokens, 0, sequences) for _ in "ab"]
        self.contexts: dict[Settings, Any] = {}  # They are kept, since their buffers are warm.

    def describe(self) -> str:
        info = self.lib.llama_print_system_info().decode()
        features = [part.split()[-3] for part in info.split("|") if part.strip().endswith("= 1")]
        return f"llama-cpp-python {self.lib.__version__} ({' '.join(features)})"

    def new_context(self, settings: Settings) -> Any:
        parameters = self.lib.llama_context_default_params()
        parameters.n_ctx = parameters.n_batch = self.tokens
        parameters.n_ubatch = settings.micro_batch
        parameters.n_seq_max = self.sequences
        parameters.n_threads = parameters.n_threads_batch = self.threads
        parameters.kv_unified = True
        parameters.flash_attn_type = int(settings.flash)
        if not (context := self.lib.llama_init_from_model(self.model, parameters)):
            raise RuntimeError("llama.cpp refused its settings")
        return context

    def keep_only(self, wanted: Sequence[Settings]) -> None:
        for settings in set(self.contexts) - set(wanted):
            self.lib.llama_free(self.contexts.pop(settings))

    def prepare(self, settings: Settings, request: Request) -> None:
        """Fills the batches. It is not timed, since Python would slow the peer down."""
        if settings not in self.contexts:
            self.contexts[settings] = self.new_context(settings)
        self.context = self.contexts[settings]
        memory = self.lib.llama_get_memory(self.context)
        self.forks = range(1, len(request.questions) + 1)
        if not request.cached:
            self.lib.llama_memory_clear(memory, False)
        elif self.hybrid:
            for sequence in range(1, self.sequences):
                self.lib.llama_memory_seq_rm(memory, sequence, -1, -1)
        else:
            self.lib.llama_memory_seq_rm(memory, -1, len(request.state), -1)

        owners = [0] if self.hybrid else [0, *self.forks]
        state = (
            [] if request.cached else [(t, i, owners, False) for i, t in enumerate(request.state)]
        )
        rows = [
            (token, len(request.state) + i, [sequence], i == len(question) - 1)
            for sequence, question in zip(self.forks, request.questions, strict=True)
            for i, token in enumerate(question)
        ]
        if not self.hybrid:
            state, rows = [], state + rows
        for batch, contents in zip(self.batches, (state, rows), strict=True):
            fill(batch, contents)
        self.read_rows = [i for i, row in enumerate(rows) if row[3]]

    def decode(self, batch: Any) -> None:
        if batch.n_tokens > 0 and (error := self.lib.llama_decode(self.context, batch)) != 0:
            raise RuntimeError(f"llama_decode returned {error}")

    def run(self) -> list[list[float]]:
        if self.hybrid:
            self.decode(self.batches[0])
            for fork in self.forks:
                self.lib.llama_memory_seq_cp(
                    self.lib.llama_get_memory(self.context), 0, fork, -1, -1
                )
        self.decode(self.batches[1])
        rows = (self.lib.llama_get_logits_ith(self.context, i) for i in self.read_rows)
        return [[row[label] for label in LABELS] for row in rows]
