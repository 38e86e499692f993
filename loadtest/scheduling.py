"""Measures the scheduler: its choices, overhead, batching, routing, overload and memory."""

import argparse
import contextlib
import gzip
import itertools
import json
import math
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from loadtest.contestants import Canvass, Request
from tests.support.processes import (
    Server,
    memory_bytes,
    protocol,
    run_scheduler,
    run_server,
    run_worker,
    send_load,
)
from tests.support.processes import post as post_json

WORDS = "order late card help price week phone return broken box pay want need today again".split()  # noqa: SIM905
SHORT = "--shape=state=20,questions=1,words=6"


def words(count: int) -> str:
    return " ".join(random.choices(WORDS, k=count))


class Asker:
    def __init__(self, server: Server) -> None:
        self.messages, stubs = protocol("canvass/v1/canvass")
        self.stub = stubs.CanvassStub(grpc.insecure_channel(server.address))

    def ask(
        self, state: str, questions: int = 1, length: int = 6, strategy: int = 0
    ) -> tuple[float, Any]:
        """The milliseconds that the call took, and its reply. The questions are new each time."""
        asked = [
            {"id": f"q{i}", "instructions": {"text": words(length)}, "yes_no": {}}
            for i in range(questions)
        ]
        request = self.messages.AnswerRequest(
            state={"text": state}, questions=asked, options={"strategy": strategy}
        )
        start = time.perf_counter()
        reply = self.stub.Answer(request)
        return 1000 * (time.perf_counter() - start), reply


@contextlib.contextmanager
def serving(options: argparse.Namespace, *flags: str) -> Iterator[Server]:
    with run_server(f"--model={options.model}", *flags) as server:
        time.sleep(1)  # For the scheduler to meet every worker.
        yield server


def choice(options: argparse.Namespace) -> None:
    """`auto` against each forced strategy, on shapes that no profile has, from a new short one."""
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(options, f"--profile-dir={folder}") as server,
    ):
        print("profile: took", server.log().split("took ")[1].split(";")[0])
        asker = Asker(server)
        forced = list(
            asker.stub.ListModels(asker.messages.ListModelsRequest()).models[0].strategies
        )
        names = [asker.messages.Strategy.Name(s).lower().removeprefix("strategy_") for s in forced]
        print("state words, cached, questions: least ms of auto,", ", ".join(names))
        cells, errors, first_errors = [], [], []
        for size, cached, questions in itertools.product((10, 100, 350), (False, True), (1, 3, 14)):
            state = words(size)
            if cached:
                asker.ask(state)
            times: dict[int, list[float]] = {strategy: [] for strategy in (0, *forced)}
            for turn in range(options.repeats * len(times)):
                strategy = list(times)[(turn + turn // len(times)) % len(times)]
                ms, reply = asker.ask(state if cached else words(size), questions, 9, strategy)
                times[strategy].append(ms)
                error = abs(reply.trace.predicted_ms / reply.trace.compute_ms - 1)
                errors += [error] * (strategy == 0)
                first_errors += [error] * (turn == 0)
            # The least, since other tenants of a machine only ever add time.
            cells.append([min(ms) for ms in times.values()])
            print(f"  {size:4} {cached!s:5} {questions:3}:", *(f"{ms:7.0f}" for ms in cells[-1]))
    total = sum(auto for auto, *_ in cells) / sum(min(rest) for _, *rest in cells)
    worst = max(auto / min(rest) for auto, *rest in cells)
    spread = max(max(rest) / min(rest) for _, *rest in cells)
    print(
        f"auto / best forced: {total:.3f} in total, {worst:.3f} at worst; "
        f"worse / best forced: {spread:.3f} at worst"
    )
    print(
        f"median prediction error: {statistics.median(errors):.1%}; "
        f"at a shape's first run: {statistics.median(first_errors):.1%}"
    )


def post(connection: socket.socket, body: bytes, headers: str = "") -> tuple[float, bytes]:
    """The milliseconds to an HTTP reply, and its body. Python's own client would add its time."""
    head = f"POST /v1/systemone HTTP/1.1\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
    message = head.encode() + body
    start = time.perf_counter()
    connection.sendall(message)
    reply = b""
    while not reply.endswith(b"}"):
        if not (more := connection.recv(1 << 16)):
            raise ConnectionError("the server hung up")
        reply += more
    return 1000 * (time.perf_counter() - start), reply.split(b"\r\n\r\n")[1]


def dial(server: Server) -> socket.socket:
    return socket.create_connection(("127.0.0.1", int(server.url.split(":")[2])))


def overhead(options: argparse.Namespace) -> None:
    """What a caller waits beyond the worker's queue and passes, for 8 questions on 1 KiB."""
    with serving(options) as server, dial(server) as connection:
        flags = ["--shape=state=197,questions=8", "--warmup=3", f"--seconds={options.seconds}"]
        total = send_load(server, *flags)["total"]
        questions = {f"q{i}": {"type": "noul", "instructions": words(10)} for i in range(8)}
        by_http = []
        for _ in range(total["answered"]):
            ms, body = post(
                connection,
                json.dumps({"state": words(300)[:1024], "questions": questions}).encode(),
            )
            trace = json.loads(body)["x_trace"]
            by_http.append(ms - trace["queue_ms"] - trace["compute_ms"])
    print(
        f"median ms of {len(by_http)} requests: {total['overhead_ms']['p50']:.2f} over gRPC,",
        end=" ",
    )
    print(f"{statistics.median(by_http):.2f} over HTTP")


def decoding(options: argparse.Namespace) -> None:
    """The time of a generation's 20th and 2,000th token. Use a model too small to matter."""
    # A stream's reader or a second thread would compete with so small a model, so there is neither.
    with serving(options, "--threads=1") as server:

        def least_ms(tokens: int) -> float:
            def once() -> float:
                prompt = random.choices(range(100, 1000), k=4)
                body = {"prompt_tokens": prompt, "max_new_tokens": tokens, "ignore_eos": True}
                reply = post_json(f"{server.url}/v1/generate", body | {"drafter": "none"})
                return float(reply["trace"]["compute_ms"])

            return min(once() for _ in range(options.repeats))

        early = (least_ms(38) - least_ms(2)) / 36
        late = (least_ms(2200) - least_ms(1800)) / 400
    print(f"ms a token: {early:.3f} at the 20th, {late:.3f} at the 2,000th: {late / early:.2f}×")


def refusals(options: argparse.Namespace) -> None:
    """How long hostile bodies take to refuse, and the scheduler's peak memory after each."""
    questions = b', "questions": {"q": {"type": "noul", "instructions": "So?"}}}'
    bodies = {
        "100,000 nested arrays": (b'{"state": ' + b"[" * 100_000, ""),
        "40 MiB": (bytes(40 << 20), ""),
        "1 GiB in gzip": (gzip.compress(bytes(1 << 30)), "Content-Encoding: gzip\r\n"),
        "a state of 31 MiB": (b'{"state": "' + b"a" * (31 << 20) + b'"' + questions, ""),
    }
    with serving(options) as server:
        [scheduler] = server.children("sched")
        print(f"  at rest: {memory_bytes(scheduler, 'VmHWM') >> 20} MiB")
        for name, (body, headers) in bodies.items():
            with dial(server) as connection:
                ms, reply = post(connection, body, headers)
            peak = memory_bytes(scheduler, "VmHWM") >> 20
            print(f"  {name}: {ms:.0f} ms, {peak} MiB, {reply[:70]!r}")


def batching(options: argparse.Namespace) -> None:
    """16 callers of short requests, against the same number of tokens packed into one pass."""
    with (
        run_worker(f"--model={options.model}") as worker,
        run_scheduler(f"--worker={worker.address}") as scheduler,
    ):
        asker, direct = Asker(scheduler), Canvass(worker.address)
        reply = [asker.ask(words(20))[1] for _ in range(2)][1]
        shared, own = (
            reply.trace.cached_tokens,
            reply.usage.input_tokens - reply.trace.cached_tokens,
        )
        markup = random.choices(range(1000), k=shared)
        direct.run(Request(markup, [[1]], cached=False))
        ratios = []
        for _ in range(options.repeats):
            start = time.perf_counter()
            for _ in range(4):
                direct.run(
                    Request(
                        markup, [random.choices(range(1000), k=own) for _ in range(16)], cached=True
                    )
                )
            ideal = 4 * 16 * own / (time.perf_counter() - start)

            def call(_: int) -> int:
                replies = [asker.ask(words(20))[1] for _ in range(6)]
                return sum(r.usage.input_tokens - r.trace.cached_tokens for r in replies)

            start = time.perf_counter()
            with ThreadPoolExecutor(16) as pool:
                served = sum(pool.map(call, range(16))) / (time.perf_counter() - start)
            ratios.append(served / ideal)
            print(f"  packed {ideal:.0f} tokens/s, served {served:.0f}")
    print(
        f"served / packed, {own} tokens a request: {statistics.median(ratios):.3f} "
        f"({min(ratios):.3f} to {max(ratios):.3f})"
    )


def routing(options: argparse.Namespace) -> None:
    """How often a repeated state is in its worker's cache, with two workers and four callers."""
    with serving(options, "--workers=2") as server, ThreadPoolExecutor(4) as pool:
        asker = Asker(server)
        states = [words(150) for _ in range(16)]
        list(pool.map(asker.ask, states))
        traces = [reply.trace for _, reply in pool.map(asker.ask, random.choices(states, k=200))]
    hits = sum(trace.cached_tokens > 150 for trace in traces)
    first = sum(trace.worker == traces[0].worker for trace in traces)
    print(f"{hits} of 200 repeats hit the cache; the workers took {first} and {200 - first}")


def interleaving(options: argparse.Namespace) -> None:
    """Short requests, alone and while a long state is being read."""
    with serving(options) as server, ThreadPoolExecutor() as pool:
        asker = Asker(server)
        alone = [asker.ask(words(20))[0] for _ in range(10)]
        slow, beside = pool.submit(asker.ask, words(options.long_words)), []
        while not slow.done():
            time.sleep(random.uniform(0.5, 1.5))
            beside.append(asker.ask(words(20))[0])
    ms, reply = slow.result()
    print(
        f"{reply.usage.input_tokens} tokens took {ms / 1000:.0f} s; "
        f"a short request took {statistics.median(alone):.0f} ms alone,"
    )
    print(
        f"and beside them {statistics.median(beside):.0f} ms at the median of {len(beside)}, "
        f"{max(beside):.0f} at worst"
    )


def overload(options: argparse.Namespace) -> None:
    """Five times the closed-loop peak, with deadlines longer and shorter than the queue."""
    with serving(options) as server:

        def run(*flags: str) -> Any:
            return send_load(server, SHORT, "--warmup=5", f"--seconds={options.seconds}", *flags)[
                "total"
            ]

        peak = run("--concurrency=48")["answers_per_second"]
        print(f"peak: {peak:.1f} answers/s")
        for timeout in (60, 6):
            total = run(f"--rate={5 * peak}", f"--timeout={timeout}")
            print(
                f"deadline {timeout} s: goodput {total['answers_per_second'] / peak:.0%} of peak;",
                end=" ",
            )
            print(
                f"{total['refused']} of {total['sent']} refused, {total['failed']} failed; "
                f"refusals in ms: {total['refusal_ms']}"
            )


def soak(options: argparse.Namespace) -> None:
    """Resident memory under mixed load, with cancellations and good and bad HTTP among it."""
    shapes = [
        f"--shape={s}"
        for s in (
            "state=30,weight=6",
            "state=200,questions=8,states=50,weight=3",
            "state=700,questions=2,options=20",
        )
    ]
    good = {"state": "s", "questions": {"q": {"type": "noul", "instructions": "So?"}}}
    with (
        serving(options, "--cache-size=64MiB", "--threads=1", "--log-requests=none") as server,
        ThreadPoolExecutor(4) as pool,
    ):
        load = pool.submit(
            send_load, server, f"--rate={options.rate}", f"--seconds={options.seconds}", *shapes
        )
        hasty = pool.submit(
            send_load,
            server,
            f"--rate={options.rate / 10}",
            f"--seconds={options.seconds}",
            "--timeout=0.004",
        )
        done = threading.Event()

        def post_until_done() -> None:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for body in itertools.cycle([json.dumps(good).encode(), b"[" * 100_000, None]):
                if done.wait(5 / options.rate):
                    return
                with contextlib.suppress(urllib.error.HTTPError):
                    opener.open(server.url + ("/v1/systemone" if body else "/metrics"), body).read()

        posting, pids = (
            pool.submit(post_until_done),
            server.children("sched") + server.children("worker"),
        )
        print("seconds: MiB resident in the scheduler and the worker")
        for tenth in range(1, 11):
            time.sleep(options.seconds / 10)
            print(
                f"  {tenth * options.seconds / 10:5.0f}:",
                *(f"{memory_bytes(pid, 'VmRSS') / 2**20:8.1f}" for pid in pids),
            )
        done.set()
        posting.result()
        for total in (load.result()["total"], hasty.result()["total"]):
            print({key: total[key] for key in ("sent", "answered", "refused", "errors")})


def ratios(options: argparse.Namespace) -> None:
    """fork_kv's time over single_pass's, by a profile beside a busy process and then in quiet."""
    with tempfile.TemporaryDirectory() as folder:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                with run_worker(f"--model={options.model}", f"--profile-dir={folder}"):
                    pass
            finally:
                busy.kill()
        with serving(options, f"--profile-dir={folder}") as server:
            asker = Asker(server)
            fork_kv, single_pass = (
                asker.messages.STRATEGY_FORK_KV,
                asker.messages.STRATEGY_SINGLE_PASS,
            )
            counts = (1, 4, 16, 64, 256)
            # The predictions come first, and cheaply, since every answer corrects the profile.
            body = {"state": words(28), "questions": {"q": {"type": "noul", "instructions": "So?"}}}
            plot = post_json(f"{server.url}/playground/crossovers", body)["plots"][0]["ms"]
            print("| Questions | Predicted | Measured |\n|--:|--:|--:|")
            for count in counts:
                least = dict.fromkeys((fork_kv, single_pass), math.inf)
                for strategy in list(least) * options.repeats:
                    trace = asker.ask(words(28), count, 12, strategy)[1].trace
                    least[strategy] = min(least[strategy], trace.compute_ms)
                predicted = plot["fork_kv"][count - 1] / plot["single_pass"][count - 1]
                print(f"| {count} | {predicted:.3f} | {least[fork_kv] / least[single_pass]:.3f} |")


MEASUREMENTS: dict[str, Callable[[argparse.Namespace], None]] = {
    f.__name__: f
    for f in (
        choice,
        ratios,
        overhead,
        decoding,
        batching,
        routing,
        interleaving,
        overload,
        refusals,
        soak,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-scheduler", description=__doc__)
    parser.add_argument("measurements", nargs="+", choices=MEASUREMENTS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=40, help="of each run of load")
    parser.add_argument(
        "--long-words", type=int, default=7000, help="of the long state in `interleaving`"
    )
    parser.add_argument("--rate", type=float, default=1, help="requests a second in `soak`")
    options = parser.parse_args()
    random.seed(0)
    for name in options.measurements:
        print(f"== {name}: {MEASUREMENTS[name].__doc__}")
        MEASUREMENTS[name](options)


if __name__ == "__main__":
    main()
