"""Measures what a heavy caller does to a light one, and what a server keeps under abuse."""

import argparse
import asyncio
import contextlib
import http.client
import itertools
import json
import os
import random
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import typesafe_sdk

from loadtest.floods import FLOODS, JSON_QUESTIONS, Caller, flooding, text
from tests.support.processes import Server, memory_bytes, run_server

SIZES = dict.fromkeys(FLOODS, 4000)


@contextlib.contextmanager
def serving(options: argparse.Namespace, *flags: str) -> Iterator[tuple[Server, Caller]]:
    """A server, and its light caller."""
    with tempfile.NamedTemporaryFile("w") as keys:
        keys.write("light name=light\nheavy name=heavy\n")
        keys.flush()
        checks = [] if options.no_keys else [f"--api-keys={keys.name}"]
        with run_server(f"--model={options.model}", *checks, *flags) as server:
            yield server, Caller(server.address, server.url, "light")


def over_http(light: Caller, path: str, body: object = None) -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection(light.http_address)) as connection:
        method, payload = ("POST", json.dumps(body)) if body else ("GET", None)
        connection.request(method, path, payload, dict(light.metadata))
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def metric(light: Caller, name: str) -> float:
    lines = over_http(light, "/metrics")[1].splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"canvass_{name}"))


def ask_lightly(light: Caller, seconds: float) -> tuple[list[float], float]:
    """The milliseconds of short requests, by gRPC and HTTP in turn, and those of the mean pass."""
    passes = [metric(light, f"worker_pass_seconds_{part}") for part in ("sum", "count")]
    times: list[float] = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(random.uniform(0, 0.2))
        number, start = random.randrange(1 << 30), time.perf_counter()
        if len(times) % 2:
            body = {"state": text(number, 20), "questions": JSON_QUESTIONS}
            status, _ = over_http(light, "/v1/systemone", body)
            light.endings["light OK" if status == 200 else f"light {status}"] += 1
        else:
            with light.counted("light"):
                light.short(number)
        times.append(1000 * (time.perf_counter() - start))
    spent = metric(light, "worker_pass_seconds_sum") - passes[0]
    return times, 1000 * spent / (metric(light, "worker_pass_seconds_count") - passes[1])


def full_pass_ms(light: Caller) -> float:
    """The time of 1,024 tokens, from a state that nearly fills a pass."""
    body = {"state": text(random.randrange(1 << 30), 950), "questions": JSON_QUESTIONS}
    reply = json.loads(over_http(light, "/v1/systemone", body)[1])
    tokens = reply["usage"]["input_tokens"] - reply["x_trace"]["cached_tokens"]
    return float(reply["x_trace"]["compute_ms"] * 1024 / tokens)


def p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def resident(pid: int) -> str:
    whole, heap = (memory_bytes(pid, kind) >> 20 for kind in ("VmRSS", "RssAnon"))
    return f"{whole} MiB resident, {heap} of them not mapped files"


def floods(options: argparse.Namespace) -> None:
    """A light caller beside each flood and beside all, and the scheduler's memory."""
    with serving(options) as (server, light):
        [scheduler] = server.children("sched")
        alone = p95(ask_lightly(light, options.seconds / 2)[0])
        full_ms = min(full_pass_ms(light) for _ in range(3))
        print(f"alone: p95 {alone:.0f} ms; a full pass {full_ms:.0f} ms; {resident(scheduler)}")
        for name in options.floods:
            light.endings.clear()
            with flooding(server, SIZES if name == "all" else {name: SIZES[name]}, light):
                time.sleep(3)
                times, pass_ms = ask_lightly(light, options.seconds)
            while metric(light, "worker_queue_requests") > 0:
                time.sleep(0.2)
            print(
                f"{name}: p95 of {len(times)} {p95(times):.0f} ms, which is alone plus "
                f"{(p95(times) - alone) / full_ms:.2f} full passes, or "
                f"{(p95(times) - alone) / pass_ms:.1f} of this run's mean, {pass_ms:.0f} ms; "
                f"peak {memory_bytes(scheduler, 'VmHWM') >> 20} MiB\n  {dict(light.endings)}"
            )
        time.sleep(10)
        print(f"at rest again: {resident(scheduler)}")


def burst(options: argparse.Namespace) -> None:
    """200 short requests at once through the official SDK's async client, with its defaults."""

    async def send_all(url: str) -> list[object]:
        questions = {"q": typesafe_sdk.Noul(instructions="Is it late?")}
        async with typesafe_sdk.AsyncTypeSafeClient(base_url=url, api_key="light") as client:
            calls = [client.system_one(text(i, 20), questions) for i in range(200)]
            return list(await asyncio.gather(*calls, return_exceptions=True))

    with serving(options) as (server, light):
        start = time.perf_counter()
        failed = [r for r in asyncio.run(send_all(server.url)) if isinstance(r, Exception)]
        seconds, sent = time.perf_counter() - start, metric(light, "requests_total")
    print(f"{200 - len(failed)} answered in {seconds:.1f} s, from {sent:.0f} calls;", *failed[:1])


def chaos(options: argparse.Namespace) -> None:
    """Every flood, while one of two workers is killed or frozen every 20 seconds."""
    sizes = SIZES | {"long_batches": 256, "long_generations": 64}
    # The cache is small, so that the same inputs are computed again and again.
    flags = ["--workers=2", "--cache-size=256MiB", "--pass-tokens=256"]
    with serving(options, *flags) as (server, light), ThreadPoolExecutor(1) as pool:
        light.inputs = 12
        light.batch(range(light.inputs))
        for number in range(light.inputs):
            light.short(number)
            light.generation(number, sizes["long_generations"])
        light.endings.clear()

        def ask() -> None:
            while not light.stop.wait(0.2):
                with light.counted("light"):
                    light.short(random.randrange(light.inputs))

        with flooding(server, sizes, light, finish=True):
            asking, end = pool.submit(ask), time.monotonic() + options.chaos_seconds
            for fault in itertools.cycle([signal.SIGKILL, signal.SIGSTOP]):
                time.sleep(20)
                while metric(light, "worker_up") < 2:
                    time.sleep(0.5)
                if time.monotonic() > end:
                    break
                os.kill(random.choice(server.children("worker")), fault)
                light.endings[fault.name] += 1
            light.stop.set()
            asking.result()
        peak = memory_bytes(server.children("sched")[0], "VmHWM") >> 20
        print(f"{metric(light, 'retries_total'):.0f} retries; peak {peak} MiB")
        print(f"{metric(light, 'requests_total{code="ABORTED"'):.0f} calls given up")
    print(dict(sorted(light.endings.items())))
    changed = sum(len(given) > 1 for given in light.answers.values())
    print(f"{changed} of {len(light.answers)} inputs had more than one answer")


MEASUREMENTS: dict[str, Callable[[argparse.Namespace], None]] = {
    f.__name__: f for f in (floods, burst, chaos)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-sharing", description=__doc__)
    parser.add_argument("measurements", nargs="+", choices=MEASUREMENTS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--no-keys", action="store_true", help="tell callers apart by connection")
    parser.add_argument("--floods", nargs="+", choices=[*FLOODS, "all"], default=[*FLOODS, "all"])
    parser.add_argument("--seconds", type=float, default=40, help="of each flood")
    parser.add_argument("--chaos-seconds", type=float, default=600)
    options = parser.parse_args()
    for name in options.measurements:
        print(f"== {name}: {MEASUREMENTS[name].__doc__}")
        MEASUREMENTS[name](options)


if __name__ == "__main__":
    main()
