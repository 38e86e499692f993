"""Several workers, schedulers, models and revisions."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import safetensors.torch

from tests.support.client import connect, eventually, metric, yes_no
from tests.support.processes import protocol, run_scheduler, run_worker, send_load

pb, _ = protocol("canvass/v1/canvass")


@pytest.fixture(scope="module")
def workers(tiny_model):
    flags = [f"--model={tiny_model}", "--threads=1"]
    with run_worker(*flags) as first, run_worker(*flags) as second:
        yield [f"--worker={worker.address}" for worker in (first, second)]


def test_repeated_states_hit_the_cache_and_both_workers_are_used(workers):
    with run_scheduler(*workers) as scheduler, connect(scheduler) as stub:
        eventually(lambda: metric(scheduler, "worker_up") == 2)
        requests = [yes_no(f"{i} parcels are late. " * 20) for i in range(24)]
        firsts = [call.result().trace for call in [stub.Answer.future(r) for r in requests]]
        assert len({trace.worker for trace in firsts}) == 2
        for request, first in zip(requests, firsts, strict=True):
            trace = stub.Answer(request).trace
            assert trace.worker == first.worker
            assert trace.cached_tokens >= stub.CountTokens(request).state_tokens


def test_two_schedulers_share_the_workers(workers):
    with (
        run_scheduler(*workers) as one,
        run_scheduler(*reversed(workers)) as other,
        connect(one) as first,
        connect(other) as second,
    ):
        eventually(lambda: metric(one, "worker_up") + metric(other, "worker_up") == 4)

        def workers_that_had_it_cached(trial):
            for i in range(24):
                request = yes_no(f"{trial}.{i} shared parcels are late. " * 20)
                first.Answer(request)
                after = second.Answer(request).trace
                if after.cached_tokens >= first.CountTokens(request).state_tokens:
                    yield after.worker

        # A check that meets the other's request in progress makes that worker look busy until the
        # next check, which on a busy machine can spoil a trial. By chance, 0.1% of trials pass.
        trials = (list(workers_that_had_it_cached(trial)) for trial in range(10))
        assert any(len(used) >= 20 and len(set(used)) == 2 for used in trials)

        with ThreadPoolExecutor() as pool:
            loads = pool.map(lambda s: send_load(s, "--concurrency=4", "--seconds=1"), (one, other))
            for load in loads:
                assert load["total"]["answered"] == load["total"]["sent"] > 0


def test_workers_are_found_by_name(workers):
    port = workers[0].split(":")[1]
    with run_scheduler(f"--worker-dns=localhost:{port}") as scheduler, connect(scheduler) as stub:
        assert stub.Answer(yes_no("s")).trace.worker == f"127.0.0.1:{port}"


def test_an_alias_moves_between_revisions_without_a_restart(workers, tiny_model, tmp_path):
    tuned = shutil.copytree(tiny_model, tmp_path / tiny_model.name)
    weights = safetensors.torch.load_file(tuned / "model.safetensors")
    weights["model.layers.1.mlp.up_proj.weight"] *= -1
    safetensors.torch.save_file(weights, tuned / "model.safetensors", {"format": "pt"})
    aliases = tmp_path / "aliases.json"
    aliases.write_text("{}")
    with (
        run_worker(f"--model={tuned}") as worker,
        run_scheduler(
            workers[0], f"--worker={worker.address}", f"--aliases={aliases}"
        ) as scheduler,
        connect(scheduler) as stub,
    ):

        def models():
            return stub.ListModels(pb.ListModelsRequest()).models

        def answer(model):
            reply = stub.Answer(yes_no("s", model=model))
            return reply.revision, round(reply.answers[0].yes_no.probability, 4)

        eventually(lambda: len(models()) == 2)
        old, new = (f"{model.name}@{model.revision}" for model in models())
        assert answer("jev-latest") == answer(old)
        assert answer(old)[1] != answer(new)[1]

        aliases.write_text(json.dumps({"jev-latest": new, "stable": old}))
        eventually(lambda: answer("jev-latest") == answer(new))
        assert (answer(""), answer("stable")) == (answer(new), answer(old))
        assert [list(model.aliases) for model in models()] == [["jev-latest"], ["stable"]]

        aliases.write_text('{"jev-latest": 1}')
        eventually(lambda: "must name a model; its earlier contents still apply" in scheduler.log())
        assert answer("jev-latest") == answer(new)
        with pytest.raises(grpc.RpcError, match="is not served here"):
            answer(f"{tiny_model.name}@0000")
