"""One worker as several real processes, and the choice of device."""

import dataclasses
import os
import platform
import random
import signal
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest

from loadtest import checkpoints
from loadtest.contestants import Canvass
from loadtest.shapes import SHAPES
from tests.support import models
from tests.support.client import assert_fails, canvass, connect, eventually, frozen, metric, yes_no
from tests.support.processes import memory_bytes, run_server, run_worker

BLOCK_DIFFUSION = ["--diffusion=block_causal", "--diffusion-block=8", "--mask-id=9"]


def answers(worker):
    """Under each strategy: a new state, the same again, and once more after a cancellation."""
    generator = random.Random(0)

    def tokens(count):
        return generator.choices(range(20, 1000), k=count)

    replies = []
    for strategy in worker.strategies:
        asked = worker.job(tokens(80), [tokens(n) for n in (1, 5, 2)], strategy)
        replies += [*worker.stub.Run(asked), *worker.stub.Run(asked)]
        endless = worker.job(tokens(3), [tokens(40)] * 20_000, worker.strategies[0])
        endless.stream = True
        stream = worker.stub.Run(endless)
        next(stream)
        assert stream.cancel()
        replies += worker.stub.Run(asked)
    return replies


def ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize(
    ("variant", "flags"),
    [
        pytest.param("llama-base", [], id="dense"),
        pytest.param("qwen3-moe", [], id="experts"),
        pytest.param("qwen3-next", [], id="hybrid"),
        pytest.param("qwen3", BLOCK_DIFFUSION, id="diffusion"),
    ],
)
def test_ranks_match_one_process(variant, flags, tmp_path):
    folder = models.make_tiny(variant, tmp_path)
    flags = [f"--model={folder}", "--dtype=f32", "--threads=1", "--pass-tokens=48", *flags]
    with run_worker(*flags) as alone, run_worker(*flags, "--tensor-parallel=2") as group:
        [follower] = group.children()
        worker = Canvass(group.address)
        expected, actual = answers(Canvass(alone.address)), answers(worker)

        def cancelled():
            describe = worker.messages.DescribeRequest(with_metrics=True)
            return b'code="CANCELLED"' in worker.stub.Describe(describe).metrics

        eventually(cancelled)
    assert group.process.returncode == 0
    assert ended(follower)
    assert all(reply.timings.cached_tokens >= 72 for reply in actual[1::3] + actual[2::3])
    errors = [
        abs(x - y)
        for ours, theirs in zip(actual, expected, strict=True)
        for x, y in zip(ours.score.logits, theirs.score.logits, strict=True)
    ]
    print(f"largest difference in {len(errors)} logits: {max(errors):.1e}")
    assert max(errors) < 1e-4


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only the tuned kernels copy weights")
def test_each_rank_holds_half_the_layer_weights(tmp_path):
    shape = dataclasses.replace(SHAPES["tiny"], layers=12, hidden=512, width=2048)
    checkpoints.write_safetensors(shape, checkpoints.random_weights(shape, "bf16"), tmp_path)
    flags = [f"--model={tmp_path}", "--dtype=f32", "--threads=1"]
    with run_worker(*flags) as alone, run_worker(*flags, "--tensor-parallel=2") as group:
        whole = memory_bytes(alone.process.pid, "RssAnon")
        for pid in (group.process.pid, *group.children()):
            saved = (whole - memory_bytes(pid, "RssAnon")) / (4 * shape.layer_weights())
            print(f"a rank saves {saved:.2f} of the layer weights")
            assert saved == pytest.approx(0.5, abs=0.15)


def test_a_group_that_loses_a_rank_in_a_pass_is_restarted(tiny_model):
    flags = [f"--model={tiny_model}", "--tensor-parallel=2", "--dtype=f32", "--worker-timeout=60"]
    with run_server(*flags) as server, connect(server) as stub:

        def ranks():
            [leader] = server.children("worker")
            return leader, *dataclasses.replace(
                server, process=SimpleNamespace(pid=leader)
            ).children()

        def answer():
            reply = stub.Answer(yes_no("A parcel is late."), timeout=60)
            return reply.answers[0].yes_no.probability

        def serving():
            try:
                return answer() == pytest.approx(expected, abs=1e-4)
            except grpc.RpcError:
                return False

        expected = answer()
        leader, follower = ranks()
        with frozen(follower):
            call = stub.Answer.future(yes_no("This one waits in a sum."), timeout=60)
            eventually(lambda: metric(server, "worker_queue_requests") == 1)
            os.kill(follower, signal.SIGKILL)
        assert call.code() in (grpc.StatusCode.OK, grpc.StatusCode.UNAVAILABLE)
        eventually(lambda: ended(leader))
        assert "rank 1 has ended" in server.log()
        eventually(serving)

        leader, follower = ranks()
        with frozen(follower):
            os.kill(leader, signal.SIGKILL)
            eventually(lambda: ended(follower))


def test_a_rank_count_that_does_not_divide_the_heads(tiny_model):
    done = canvass("serve", f"--model={tiny_model}", "--port=0", "--tensor-parallel=4")
    assert_fails(done, "does not divide the model's 6 attention heads; it can be 1, 2, 6")


def test_cuda_without_a_gpu(tiny_model):
    done = canvass("serve", f"--model={tiny_model}", "--port=0", "--device=cuda")
    assert_fails(done, 'device "cuda" is not available: this build runs on the cpu')
