"""Measures how one request's time and memory grow with its questions and its state."""

import argparse
import dataclasses
import os
import tempfile
from functools import partial
from pathlib import Path

from loadtest import checkpoints, text_requests
from loadtest.figures import cpu_name, table_row, timed
from loadtest.shapes import SHAPES
from tests.support.processes import memory_bytes, post

QUESTION_TOKENS = 24
VOCABULARY = 49152  # Of the tokenizer.


def measure(options: argparse.Namespace, folder: Path, state: int, questions: int) -> str:
    """On a server of its own, so that no earlier request has left memory to reuse."""
    writer = text_requests.Writer(folder)
    flags = [f"--dtype={options.dtype}", f"--threads={options.threads}", "--cache-size=4GiB"]
    with text_requests.serving(folder, *flags, "--short-profile-seconds=0.1") as server:
        url = f"{server.url}/v1/systemone"
        post(url, writer.request(64, 1, QUESTION_TOKENS).body)
        processes = [server.children(name)[0] for name in ("worker", "sched")]
        for pid in processes:
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # Forgets the peak so far.
        idle = [memory_bytes(pid, "VmRSS") for pid in processes]
        request = writer.request(state, questions, QUESTION_TOKENS)
        seconds, reply = timed(partial(post, url, request.body))
        peaks = [memory_bytes(pid, "VmHWM") for pid in processes]
    tokens = reply["usage"]["input_tokens"]
    added = [max(0, peak - before) for peak, before in zip(peaks, idle, strict=True)]
    return table_row(
        *(f"{count:,}" for count in (state, len(reply["answers"]), tokens)),
        f"{seconds:.2f}",
        f"{1000 * seconds / tokens:.2f}",
        *(f"{size / (1 << 20):,.0f}" for size in added),
        f"{sum(added) / 1024 / tokens:.0f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-scaling", description=__doc__)
    add = parser.add_argument
    add("--shape", choices=SHAPES, default="qwen3-0.6b")
    add("--dtype", choices=["f32", "bf16", "int8"], default="int8")
    add("--threads", type=int, default=os.process_cpu_count())
    add("--questions", type=int, nargs="*", default=[30, 300, 3000], help="after 512 tokens")
    add("--states", type=int, nargs="*", default=[2500, 10000, 25000], help="before one question")
    options = parser.parse_args()
    shape = SHAPES[options.shape]
    shape = dataclasses.replace(shape, vocabulary=max(shape.vocabulary, VOCABULARY))
    print(f"{options.shape} in {options.dtype}, {options.threads} threads of {cpu_name()}\n")
    print(
        "| State tokens | Questions | Tokens | Seconds | ms a token "
        "| Worker, MiB | Scheduler, MiB | KiB a token |"
    )
    print("|--:" * 8 + "|")
    with tempfile.TemporaryDirectory() as name:
        text_requests.write_model(
            shape, checkpoints.random_weights(shape, options.dtype), Path(name)
        )
        cells = [(512, count) for count in options.questions] + [(s, 1) for s in options.states]
        for state, questions in cells:
            print(measure(options, Path(name), state, questions))


if __name__ == "__main__":
    main()
