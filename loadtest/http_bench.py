"""Times one request over HTTP against llama-server, on the same random weights and token ids."""

import argparse
import contextlib
import itertools
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from loadtest import checkpoints, text_requests
from loadtest.contestants import check_agreement
from loadtest.figures import cpu_name, summary, table_row, timed
from loadtest.shapes import SHAPES
from loadtest.text_requests import TextRequest
from tests.support.processes import post

STATE, QUESTIONS, QUESTION_TOKENS = 512, 16, 24
SLOT_TOKENS = 768
YES, NO = ["Yes", "yes"], ["No", "no"]


class Settings(NamedTuple):
    slots: int
    micro_batch: int
    flash: str


@contextlib.contextmanager
def llama_server(options: argparse.Namespace, model: Path, settings: Settings) -> Iterator[str]:
    """Gives its URL, once it has loaded."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -t {options.threads} -tb {options.threads}"
    flags += f" -np {settings.slots} -c {SLOT_TOKENS * settings.slots} --no-kv-unified"
    flags += f" -ub {settings.micro_batch} -fa {settings.flash}"
    # Its own copies of idle slots only cost time here. Several slots need no checkpoints.
    flags += " --cache-ram 0 --no-cache-idle-slots --log-disable"
    flags += " --ctx-checkpoints 0" if settings.slots > 1 else " --checkpoint-min-step 0"
    url = f"http://127.0.0.1:{port}"
    command = [options.llama_server, "-m", model, *flags.split()]
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as saved,
        subprocess.Popen([*command, "--slot-save-path", saved]) as process,
    ):
        try:
            while process.poll() is None:
                with contextlib.suppress(urllib.error.URLError):
                    post(f"{url}/completion", {"prompt": [1], "n_predict": 1})
                    break
                time.sleep(0.2)
            else:
                sys.exit(f"llama-server ended with {process.returncode}")
            yield url
        finally:
            process.terminate()


def read_state(url: str, slots: int, state: list[int]) -> None:
    """Slots share nothing, so one reads the state and the others load it from a file in memory."""
    post(f"{url}/completion", {"prompt": state, "n_predict": 1, "id_slot": 0})
    if slots > 1:
        for slot in range(slots):
            action = "restore" if slot else "save"
            post(f"{url}/slots/{slot}?action={action}", {"filename": "state"})


def ask_peer(url: str, slots: int, request: TextRequest, labels: list[int]) -> list[float]:
    read_state(url, slots, request.state)
    replies = post(
        f"{url}/completion",
        {
            "prompt": [request.state + question for question in request.questions],
            "n_predict": 1,
            # The same bias on each label puts them among the top 20, and leaves their odds alone.
            "logit_bias": [[label, 20] for label in labels],
            "samplers": ["top_k"],
            "top_k": 20,
            "n_probs": 20,
            "post_sampling_probs": True,
            "response_fields": ["index", "completion_probabilities", "timings"],
        },
    )
    answers = []
    for reply in sorted(replies, key=lambda reply: reply["index"]):
        if reply["timings"]["prompt_n"] > 2 * QUESTION_TOKENS:
            raise LookupError(f"it read {reply['timings']['prompt_n']} tokens for one question")
        top = {p["id"]: p["prob"] for p in reply["completion_probabilities"][0]["top_probs"]}
        masses = [top[label] for label in labels]
        answers.append(sum(masses[: len(YES)]) / sum(masses))
    return answers


def ask_canvass(url: str, request: TextRequest) -> list[float]:
    reply = post(f"{url}/v1/systemone", request.body)
    if reply["usage"]["input_tokens"] != request.distinct_tokens():
        sys.exit(f"Canvass read {reply['usage']}, and the peer {request.distinct_tokens()} tokens")
    return [reply["answers"][name]["noul"] for name in request.body["questions"]]


def compare(options: argparse.Namespace, folder: Path) -> None:
    writer = text_requests.Writer(folder)
    fresh = partial(writer.request, STATE, QUESTIONS, QUESTION_TOKENS)
    labels = [token for word in YES + NO for token in writer.encode(word)]
    peer = partial(llama_server, options, folder / "model.gguf")
    seconds = {}
    choices = itertools.product([1, QUESTIONS], options.micro_batches, ["off", "on"])
    for settings in itertools.starmap(Settings, choices):
        with peer(settings) as url:
            try:
                asks = [partial(ask_peer, url, settings.slots, fresh(), labels) for _ in "ab"]
                seconds[settings] = min(timed(ask)[0] for ask in asks)
            except LookupError as error:
                print(f"llama-server did not reuse the state: {error}", file=sys.stderr)
        print(f"{settings}: {seconds.get(settings, math.nan):.2f} s", file=sys.stderr)

    print(f"{options.shape} in {options.dtype}, {options.threads} threads of {cpu_name()}\n")
    print("| llama-server | Its seconds | Canvass's | × llama-server | Probabilities within |")
    print("|---|--:|--:|--:|--:|")
    flags = [f"--dtype={options.dtype}", f"--threads={options.threads}", "--cache-size=1GiB"]
    with text_requests.serving(folder, *flags) as server:
        for _ in range(options.repeats):
            ask_canvass(server.url, fresh())
        for _, group in itertools.groupby(seconds, lambda settings: settings.slots):
            best = min(group, key=seconds.__getitem__)
            own, theirs, worst = [], [], 0.0
            with peer(best) as url:
                ask_peer(url, best.slots, fresh(), labels)
                for request in (fresh() for _ in range(options.repeats)):
                    taken, answers = timed(partial(ask_canvass, server.url, request))
                    peer_taken, expected = timed(
                        partial(ask_peer, url, best.slots, request, labels)
                    )
                    own.append(taken)
                    theirs.append(peer_taken)
                    shape = SHAPES[options.shape]
                    worst = max(worst, check_agreement(answers, expected, shape, options.dtype))
            ratios = [b / a for a, b in zip(own, theirs, strict=True)]
            figures = (summary(values, ".2f") for values in (theirs, own, ratios))
            print(table_row(best, *figures, f"{worst:.4f}"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-http", description=__doc__)
    add = parser.add_argument
    add("llama_server", help="the path of a llama-server that was compiled for this CPU")
    add("--shape", choices=[name for name in SHAPES if "tiny" not in name], default="qwen3-0.6b")
    add("--dtype", choices=["f32", "bf16", "int8"], default="bf16", help="int8 meets Q8_0")
    add("--threads", type=int, default=os.process_cpu_count())
    add("--micro-batches", type=int, nargs="+", default=[256, 512, 1024])
    add("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, shape = Path(name), SHAPES[options.shape]
        weights = checkpoints.random_weights(shape, options.dtype)
        text_requests.write_model(shape, weights, folder)
        checkpoints.write_gguf(shape, weights, folder / "model.gguf", options.dtype == "int8")
        del weights
        compare(options, folder)


if __name__ == "__main__":
    main()
