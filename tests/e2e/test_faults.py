"""Overload, cancellation, failing workers and draining."""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.client import connect, eventually, frozen, http, metric, yes_no
from tests.support.processes import run_scheduler, run_server, run_worker

Code = grpc.StatusCode


def health(server, service=""):
    with grpc.insecure_channel(server.address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=service)
        )
    return health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status)


def test_no_request_is_lost_to_a_kill_a_freeze_and_a_drain(tiny_model):
    states = [f"Ticket {i}. " * (20 + i) for i in range(24)]
    flags = [
        "--workers=2",
        "--dtype=f32",
        "--pass-tokens=16",
        "--cache-size=1MiB",
        "--worker-timeout=1",
    ]
    with run_server(f"--model={tiny_model}", *flags) as server, connect(server) as stub:
        eventually(lambda: metric(server, "worker_up") == 2)
        expected = [stub.Answer(yes_no(state)).answers[0].yes_no.probability for state in states]
        assert max(expected) - min(expected) > 0.01
        answered, stopping = [], threading.Event()

        def caller(first):
            for i in itertools.islice(itertools.cycle(range(len(states))), first, None):
                try:
                    answered.append((i, stub.Answer(yes_no(states[i]), timeout=60)))
                except grpc.RpcError as error:
                    return stopping.is_set(), error.code(), error.details()

        def after_more_answers():
            count = len(answered)
            eventually(lambda: len(answered) > count + 20)

        first, second = server.children("worker")
        with ThreadPoolExecutor(12) as pool:
            callers = [pool.submit(caller, 2 * i) for i in range(12)]
            try:
                after_more_answers()
                os.kill(first, signal.SIGKILL)
                eventually(lambda: metric(server, "retries_total") > 0)
                eventually(lambda: metric(server, "worker_up") == 2)
                after_more_answers()
                retries = metric(server, "retries_total")
                os.kill(second, signal.SIGSTOP)
                eventually(lambda: metric(server, "retries_total") > retries)
                after_more_answers()
            finally:
                stopping.set()
                server.process.terminate()
        assert server.process.wait(60) == 0
        for call in callers:
            assert call.result()[:2] == (True, Code.UNAVAILABLE), call.result()
        for i, reply in answered:
            assert reply.answers[0].yes_no.probability == pytest.approx(expected[i], abs=1e-4)
        # Every call that was let in is one that was answered.
        lines = [line for line in server.log().splitlines() if " model=" in line]
        assert len(lines) == len(answered) + len(states)
        assert all("code=OK" in line for line in lines)


def test_a_full_queue_refuses_with_a_hint_and_a_deadline_frees_its_place(tiny_model):
    flags = [f"--model={tiny_model}", "--max-queued-tokens=1000", "--worker-timeout=60"]
    flags += ["--max-queue-wait=0"]
    with run_server(*flags) as server, connect(server) as stub:
        with frozen(*server.children("worker")):
            patient = stub.Answer.future(yes_no("1" * 400))
            hasty = stub.Answer.future(yes_no("2" * 400), timeout=3)
            eventually(lambda: metric(server, "queue_requests") == 2)
            with pytest.raises(grpc.RpcError, match="2 requests of .* tokens are queued") as error:
                stub.Answer(yes_no("3" * 400))
            assert error.value.code() == Code.RESOURCE_EXHAUSTED
            assert int(dict(error.value.trailing_metadata())["retry-after-ms"]) >= 10
            assert metric(server, "refusals_total", reason="tokens") == 1
            assert http(f"{server.url}/readyz")[0] == 200

            assert hasty.exception().code() == Code.DEADLINE_EXCEEDED
            eventually(lambda: metric(server, "queue_requests") == 1)
        assert len(patient.result().answers) == 1


@pytest.mark.parametrize("link", ["127.0.0.1:0", "unix:{}/w"])
def test_a_caller_who_leaves_stops_the_work_on_the_worker(tiny_model, tmp_path_factory, link):
    flags = [
        f"--listen={link.format(tmp_path_factory.mktemp('s'))}",
        "--pass-tokens=1",
        "--threads=1",
    ]
    with (
        run_worker(f"--model={tiny_model}", *flags) as worker,
        run_scheduler(f"--worker={worker.address}", "--relay-worker-metrics") as server,
        connect(server) as stub,
    ):
        request = yes_no("1" * 3000, 2000)
        call = stub.Answer.future(request)
        eventually(lambda: metric(server, "worker_batch_tokens_sum") > 10)
        assert len(stub.Answer(yes_no("Short.")).answers) == 1
        assert not call.done()  # The short one overtook it.
        call.cancel()
        eventually(lambda: metric(server, "worker_requests_total", code="CANCELLED") == 1)
        assert metric(server, "worker_batch_tokens_sum") < stub.CountTokens(request).input_tokens


def test_readiness_follows_the_worker_and_a_frozen_one_is_replaced(tiny_model):
    with run_server(f"--model={tiny_model}", "--worker-timeout=0.5") as server:
        [worker] = server.children("worker")
        with frozen(worker):
            eventually(lambda: health(server) == "NOT_SERVING")
            assert (http(f"{server.url}/readyz")[0], http(f"{server.url}/healthz")[0]) == (503, 200)
            assert health(server, "liveness") == "SERVING"
            eventually(lambda: health(server) == "SERVING")
        assert server.children("worker") != [worker]


def test_a_hung_pass_ends_the_worker(tiny_model):
    with (
        run_worker(f"--model={tiny_model}", "--pass-timeout=2", "--tensor-parallel=2") as worker,
        run_scheduler(f"--worker={worker.address}") as scheduler,
        connect(scheduler) as stub,
    ):
        assert len(stub.Answer(yes_no("This pass ends.")).answers) == 1
        with frozen(*worker.children()):
            call = stub.Answer.future(yes_no("This one waits for the other rank."))
            assert worker.process.wait(60) == 1
        assert "a pass has run for over 2 s" in worker.log()
        call.cancel()


def test_a_draining_scheduler_turns_unready_serves_on_and_then_refuses(tiny_model):
    flags = ["--drain-delay=2", "--worker-timeout=60"]
    body = {"state": "s", "questions": {"q": {"type": "noul", "instructions": "So?"}}}
    with (
        run_worker(f"--model={tiny_model}") as worker,
        run_scheduler(f"--worker={worker.address}", *flags) as scheduler,
        connect(scheduler) as stub,
        ThreadPoolExecutor() as pool,
    ):
        with frozen(worker.process.pid):
            scheduler.process.terminate()
            eventually(lambda: http(f"{scheduler.url}/readyz")[0] == 503)
            by_grpc = stub.Answer.future(yes_no("s"))
            by_http = pool.submit(http, f"{scheduler.url}/v1/systemone", body)
            eventually(lambda: http(f"{scheduler.url}/v1/models")[0] == 503)
            assert health(scheduler) == "NOT_SERVING"
        assert (len(by_grpc.result().answers), by_http.result()[0]) == (1, 200)
        assert scheduler.process.wait(60) == 0


def test_the_drain_has_a_time_limit(tiny_model):
    with (
        run_worker(f"--model={tiny_model}") as worker,
        run_scheduler(
            f"--worker={worker.address}", "--drain-timeout=0.1", "--worker-timeout=4"
        ) as scheduler,
        connect(scheduler) as stub,
        frozen(worker.process.pid),
    ):
        call = stub.Answer.future(yes_no("s"))
        eventually(lambda: metric(scheduler, "queue_requests") == 1)
        scheduler.process.terminate()
        assert scheduler.process.wait(30) == 0
        assert call.exception().code() == Code.UNAVAILABLE
        assert "cancelling 1 calls" in scheduler.log()
