"""Ways for one caller to take more than its share of a server, and a process that does so."""

import collections
import contextlib
import gzip
import http.client
import json
import multiprocessing
import os
import random
import resource
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import grpc

from loadtest.scheduling import WORDS
from tests.support.processes import Server, protocol

QUESTION = {"id": "q", "instructions": {"text": "Is it late?"}, "yes_no": {}}
JSON_QUESTIONS = {"q": {"type": "noul", "instructions": "Is it late?"}}
# With these, gRPC's client takes no more of a stream than its program reads.
NO_READ_AHEAD = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 256)]


def text(number: int, words: int) -> str:
    """The same for the same number, and unlike any other from its first word."""
    return " ".join([f"{number}:", *random.Random(number).choices(WORDS, k=words)])


class Caller:
    """One key's calls. It counts how they end, and keeps each answer that each input has had."""

    def __init__(self, address: str, url: str, key: str, inputs: int = 1 << 30) -> None:
        self.address, self.http_address = address, url.removeprefix("http://")
        self.metadata = [("authorization", f"Bearer {key}")]
        self.inputs = inputs
        self.messages, self.stubs = protocol("canvass/v1/canvass")
        self.channel = grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])
        self.stub = self.stubs.CanvassStub(self.channel)
        self.endings: collections.Counter[str] = collections.Counter()
        self.answers: dict[tuple[str, int], set[Any]] = collections.defaultdict(set)
        self.stop = threading.Event()

    @contextlib.contextmanager
    def counted(self, kind: str) -> Iterator[None]:
        try:
            yield
            self.endings[f"{kind} OK"] += 1
        except grpc.RpcError as error:
            self.endings[f"{kind} {error.code().name}"] += 1
            self.stop.wait(0.5)

    def short(self, number: int) -> Any:
        request = self.messages.AnswerRequest(
            state={"text": text(number, 20)}, questions=[QUESTION]
        )
        reply = self.stub.Answer(request, metadata=self.metadata)
        self.answers["short", number].add(reply.answers[0].yes_no.probability)
        return reply

    def batch(self, numbers: Sequence[int]) -> None:
        states = [{"text": text(number, 1200 if number % 2 else 300)} for number in numbers]
        request = self.messages.AnswerBatchRequest(states=states, questions=[QUESTION])
        results = self.stub.AnswerBatch(request, metadata=self.metadata).results
        for number, result in zip(numbers, results, strict=True):
            self.endings[f"state {result.error.code or 'OK'}"] += 1
            for answer in result.response.answers:
                self.answers["state", number].add(answer.yes_no.probability)

    def generation(self, number: int, tokens: int) -> None:
        request = self.messages.GenerateRequest(
            prompt=text(number, 10), max_new_tokens=tokens, ignore_eos=True
        )
        parts = self.stub.Generate(request, metadata=self.metadata)
        self.answers["generation", number].add(tuple(t for part in parts for t in part.tokens))


def long_batches(caller: Caller, size: int) -> None:
    with caller.counted("batch"):
        caller.batch([random.randrange(caller.inputs) for _ in range(max(1, size // 64))])


def long_generations(caller: Caller, size: int) -> None:
    with caller.counted("generation"):
        caller.generation(random.randrange(caller.inputs), size)


def stalled_streams(caller: Caller, size: int) -> None:
    """Asks for replies of a megabyte and reads none, beside streams that send nothing."""
    questions = [QUESTION | {"id": f"{i:01000}"} for i in range(1000)]
    with grpc.insecure_channel(caller.address, NO_READ_AHEAD) as channel:
        stub = caller.stubs.CanvassStub(channel)
        request = caller.messages.AnswerRequest(state={"text": "Late."}, questions=questions)
        streams = [stub.AnswerStream(request, metadata=caller.metadata) for _ in range(40)]
        never = iter(caller.stop.wait, True)
        method = channel.stream_stream("/canvass.v1.Canvass/AnswerStream")
        streams += [method(never, metadata=caller.metadata) for _ in range(size // 20)]
        caller.stop.wait(40)
        for stream in streams:
            stream.cancel()


def silent_connections(caller: Caller, size: int) -> None:
    with contextlib.ExitStack() as stack:
        for address in [caller.address, caller.http_address] * size:
            host, port = address.split(":")
            with contextlib.suppress(OSError):
                stack.enter_context(socket.create_connection((host, int(port)), timeout=5))
        caller.stop.wait(10)


BIG_JSON = json.dumps({"state": "a" * (31 << 20), "questions": JSON_QUESTIONS})
BOMBS = [gzip.compress(BIG_JSON.encode()), gzip.compress(b"[" + b"{}," * (10 << 20))]
del BIG_JSON


def compressed_bodies(caller: Caller, size: int) -> None:
    """Sends bodies of 30 KB that hold 30 MiB."""
    headers = dict(caller.metadata) | {"Content-Encoding": "gzip"}
    with contextlib.closing(http.client.HTTPConnection(caller.http_address)) as connection:
        connection.request("POST", "/v1/systemone", random.choice(BOMBS), headers)
        caller.endings[f"body {connection.getresponse().status}"] += 1
    if random.random() < 0.1:
        questions = caller.messages.AnswerRequest(questions=[{}]).SerializeToString() * 16_000_000
        with caller.counted("message"):
            caller.channel.unary_unary("/canvass.v1.Canvass/Answer")(
                questions, metadata=caller.metadata, compression=grpc.Compression.Gzip
            )


# Each flood, and the threads that repeat it.
FLOODS: dict[str, tuple[Callable[[Caller, int], None], int]] = {
    flood.__name__: (flood, threads)
    for flood, threads in (
        (long_batches, 4),
        (long_generations, 8),
        (stalled_streams, 2),
        (silent_connections, 1),
        (compressed_bodies, 24),
    )
}


def run_floods(pipe: Connection, target: tuple[Any, ...], sizes: dict[str, int]) -> None:
    os.nice(19)  # It stands for another machine, whose work would not slow the server down.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    caller = Caller(*target)

    def repeat(name: str) -> None:
        while not caller.stop.is_set():
            try:
                FLOODS[name][0](caller, sizes[name])
            except OSError as error:
                caller.endings[f"{name} {type(error).__name__}"] += 1

    names = [name for name in sizes for _ in range(FLOODS[name][1])]
    threads = [threading.Thread(target=repeat, args=[name], daemon=True) for name in names]
    for thread in threads:
        thread.start()
    pipe.send("started")
    finish = pipe.recv()
    caller.stop.set()
    for thread in threads if finish else []:
        thread.join()
    pipe.send((caller.endings.copy(), dict(caller.answers)))


@contextlib.contextmanager
def flooding(
    server: Server, sizes: dict[str, int], record: Caller, finish: bool = False
) -> Iterator[None]:
    """Floods with the key "heavy" from another process, and then adds what it saw to `record`."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    target = (server.address, server.url, "heavy", record.inputs)
    process = context.Process(target=run_floods, args=(theirs, target, sizes))
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield
        ours.send(finish)
        endings, answers = ours.recv()
        record.endings.update(endings)
        for asked, given in answers.items():
            record.answers[asked] |= given
    finally:
        process.kill()
        process.join()
