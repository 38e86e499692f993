"""`canvass-load`. No test here asserts a speed."""

import subprocess
import time

import pytest

from tests.support.client import eventually, frozen, metric
from tests.support.processes import BIN, run_server, send_load


def test_a_mix_follows_its_weights_and_the_server_saw_what_is_reported(server):
    before = metric(server, "questions_total")
    shapes = [
        "--shape=state=5,questions=1,weight=3",
        "--shape=state=50,questions=2,options=3,states=1",
    ]
    report = send_load(server, "--rate=100", "--even", "--seconds=1.995", "--seed=1", *shapes)
    small, large = report["shapes"]
    assert report["total"]["sent"] == report["total"]["answered"] == 200
    assert small["sent"] == pytest.approx(150, abs=20)
    assert metric(server, "questions_total") - before == small["sent"] + 2 * large["sent"]
    assert large["cached_token_ratio"] > 0.4


def test_time_in_which_the_sender_was_stuck_counts_as_latency(server):
    before = metric(server, "questions_total")
    command = [
        BIN / "canvass-load",
        "--server",
        server.address,
        "--rate=20",
        "--even",
        "--seconds=2",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        eventually(lambda: metric(server, "questions_total") > before)
        with frozen(process.pid):
            time.sleep(2)
        [row] = [line.split() for line in process.stdout if "latency_ms" in line]
    assert float(row[1]) > 500  # The median, of requests that were each answered at once.


def test_refusals_are_counted_apart_from_failures(tiny_model):
    flags = [f"--model={tiny_model}", "--max-queued-requests=2", "--worker-timeout=60"]
    flags += ["--max-queue-wait=0"]
    with run_server(*flags) as server, frozen(*server.children("worker")):
        total = send_load(server, "--rate=50", "--even", "--seconds=0.39", "--timeout=3")["total"]
    assert (total["answered"], total["refused"], total["errors"]) == (
        0,
        18,
        {"DEADLINE_EXCEEDED": 2},
    )


def test_a_bad_shape_is_named():
    done = subprocess.run(
        [BIN / "canvass-load", "--shape=tokens=3"], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert 'not "tokens"' in done.stderr
