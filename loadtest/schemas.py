"""Measures how many real schemas are accepted, and what extreme ones cost other callers."""

import argparse
import contextlib
import json
import random
import statistics
import threading
import time
import urllib.error
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

import jsonschema

from loadtest.figures import table_row
from tests.support.processes import Server, children, memory_bytes, post, run_server

ENFORCED_FORMATS = ["date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6"]
ENFORCED_FORMATS += ["uuid", "uri"]
QUESTION = {"state": "It is late.", "questions": {"q": {"type": "noul", "instructions": "Late?"}}}


def chain(links: int, nesting: int) -> dict[str, Any]:
    definitions: dict[str, Any] = {str(links): {"type": "null"}}
    for i in range(links):
        definitions[str(i)] = {"$ref": f"#/$defs/{i + 1}"}
        for _ in range(nesting):
            definitions[str(i)] = {"allOf": [definitions[str(i)]]}
    return {"$ref": "#/$defs/0", "$defs": definitions}


EITHER = [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(40)]
EXTREMES = {
    "500 references under 8 `allOf` each": chain(500, 8),
    "`maxItems` of 2³¹ - 1": {"type": "array", "maxItems": 2**31 - 1},
    "`minItems` of 65,536": {"type": "array", "minItems": 65536},
    "A pattern of 10⁹ letters": {"type": "string", "pattern": "^((a{1000}){1000}){1000}$"},
    "A pattern with 2⁴⁰ states": {"type": "string", "pattern": "^[ab]*a[ab]{40}$"},
    "2⁴⁰ combinations": {"type": "object", "allOf": EITHER},
    "8,000 optional properties": {"properties": {f"p{i}": {"const": i} for i in range(8000)}},
    "A constant of 200 KB": {"const": "a b " * 50_000},
}


def generate(server: Server, schema: Any, **options: Any) -> dict[str, Any]:
    """The reply, or the refusal under "error"."""
    request = {"prompt": "Write a very short example as JSON.", "json_schema": schema}
    try:
        reply: dict[str, Any] = post(f"{server.url}/v1/generate", request | options)
    except urllib.error.HTTPError as error:
        if error.code not in (400, 422):
            raise
        detail = json.load(error)["detail"]
        return {"error": detail["message"] if isinstance(detail, dict) else str(detail)}
    return reply


def verdict(schema: Any, reply: dict[str, Any]) -> tuple[str, str]:
    if "error" in reply:
        return "refused", reply["error"]
    if reply["finish_reason"] != "stop":
        return "accepted, cut short", ""
    checker = jsonschema.FormatChecker([])
    known = jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers
    checker.checkers = {name: known[name] for name in ENFORCED_FORMATS}
    # As binary fractions, 0.14 would be no multiple of 0.01.
    schema, value = (
        json.loads(t, parse_float=Fraction) for t in (json.dumps(schema), reply["text"])
    )
    validator = jsonschema.validators.validator_for(schema)(schema, format_checker=checker)
    fault = next(validator.iter_errors(value), None)
    return ("accepted, valid", "") if fault is None else ("INVALID", fault.message[:200])


def try_real_schemas(server: Server, options: argparse.Namespace) -> None:
    """Takes the same number from each folder."""
    folders = sorted(path for path in options.data.iterdir() if path.is_dir())
    generator = random.Random(options.seed)
    each = options.count // len(folders)
    paths = [p for f in folders for p in generator.sample(sorted(f.glob("*.json")), each)]

    def attempt(path: Path) -> tuple[str, str]:
        schema = json.loads(path.read_text())
        # Many are longer than a small model's context, and showing them changes no constraint.
        own = {"show_schema": False, "max_new_tokens": options.max_new_tokens, "temperature": 1}
        return verdict(schema, generate(server, schema, seed=options.seed, **own))

    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(8) as pool:
        for path, (kind, message) in zip(paths, pool.map(attempt, paths), strict=True):
            counts[kind] += 1
            if message:
                print(f"{path.relative_to(options.data)}: {kind}: {message}")
    print(dict(counts))


def seconds_to_answer(server: Server) -> float:
    start = time.monotonic()
    post(f"{server.url}/v1/systemone", QUESTION)
    return time.monotonic() - start


def peak_of_children(parent: int, done: threading.Event) -> int:
    peak = 0
    while not done.wait(0.005):
        for child in children(parent):
            with contextlib.suppress(OSError, IndexError):
                peak = max(peak, memory_bytes(child, "VmHWM"))
    return peak


def try_extreme(server: Server, schema: Any) -> list[str]:
    """Sends it alone for its time and memory, and then again while another caller asks."""
    [forker] = children(server.children("worker")[0])

    def while_sending(other: Callable[[threading.Event], Any]) -> tuple[Any, str, float]:
        done, slowest = threading.Event(), 0.0
        with ThreadPoolExecutor() as pool:
            result = pool.submit(other, done)
            for _ in range(5):
                start = time.monotonic()
                reply = generate(server, schema, show_schema=False, max_new_tokens=8)
                slowest = max(slowest, time.monotonic() - start)
            done.set()
        return result.result(), "Refused" if "error" in reply else "Answered", slowest

    peak, outcome, alone = while_sending(lambda done: peak_of_children(forker, done))
    waits, _, beside = while_sending(
        lambda done: [1000 * seconds_to_answer(server) for _ in iter(done.is_set, True)]
    )
    latency = f"{statistics.median(waits):.0f} / {max(waits):.0f}"
    return [outcome, f"{alone:.2f} / {beside:.2f}", f"{peak >> 20}", latency]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench-schemas", description=__doc__, epilog="Other flags go to `canvass serve`."
    )
    parser.add_argument("--data", type=Path, help="the data folder of JSONSchemaBench")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-new-tokens", type=int, default=400)
    options, serve_flags = parser.parse_known_args()
    with run_server("--log-requests=none", *serve_flags) as server:
        if options.data:
            try_real_schemas(server, options)
            return
        generate(server, {"type": "null"})
        alone = [1000 * seconds_to_answer(server) for _ in range(20)][1:]
        print(
            table_row(
                "Schema",
                "Result",
                "Seconds: alone / beside",
                "MiB",
                "Questions' ms: median / worst",
            )
        )
        print("|---|---|--:|--:|--:|")
        print(table_row("None", "", "", "", f"{statistics.median(alone):.0f} / {max(alone):.0f}"))
        for name, schema in EXTREMES.items():
            print(table_row(name, *try_extreme(server, schema)))


if __name__ == "__main__":
    main()
