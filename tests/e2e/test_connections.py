"""Connections and calls hold no thread, and do not stay on one scheduler for ever."""

import asyncio
import http.client
import os

import grpc
import pytest

from tests.support.client import connect, eventually, frozen, metric, yes_no
from tests.support.processes import protocol, run_scheduler, run_worker, send_load


def threads(*servers):
    return sum(len(os.listdir(f"/proc/{server.process.pid}/task")) for server in servers)


def test_calls_in_flight_hold_no_threads(tiny_model):
    flags = ["--worker-timeout=120", "--max-queued-requests=6000", "--max-queued-tokens=10000000"]
    with (
        run_worker(f"--model={tiny_model}", "--threads=1") as worker,
        run_scheduler(f"--worker={worker.address}", *flags) as scheduler,
        connect(scheduler) as stub,
    ):
        request = yes_no("Late.")
        stub.Answer(request)
        before = threads(scheduler, worker)
        with frozen(worker.process.pid):
            calls = [stub.Answer.future(request) for _ in range(5000)]
            eventually(lambda: metric(scheduler, "queue_requests") == 5000)
            most = threads(scheduler, worker)
        for call in calls[::100]:
            call.result()
            most = max(most, threads(scheduler, worker))
        assert all(len(call.result().answers) == 1 for call in calls)
    print(f"{most - before} more threads")
    assert most - before < 50


@pytest.mark.parametrize(
    "method",
    [
        "/canvass.v1.Canvass/AnswerStream",
        "/grpc.health.v1.Health/Watch",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ],
)
def test_idle_streams_hold_no_threads(tiny_model, method):
    async def most_threads(scheduler):
        async with grpc.aio.insecure_channel(scheduler.address) as channel:
            stub = protocol("canvass/v1/canvass")[1].CanvassStub(channel)
            streams, most = [], 0
            for _ in range(12):
                streams += [channel.stream_stream(method)() for _ in range(500)]
                await stub.Answer(yes_no("Late."))  # It follows them on the same connection.
                most = max(most, threads(scheduler))
            return most

    with (
        run_worker(f"--model={tiny_model}", "--threads=1") as worker,
        run_scheduler(f"--worker={worker.address}") as scheduler,
    ):
        before = threads(scheduler)
        added = asyncio.run(most_threads(scheduler)) - before
    print(f"{added} more threads")
    assert added < 50


def test_an_old_grpc_connection_is_ended_and_its_call_still_finishes(tiny_model):
    flags = ["--max-connection-age=1", "--worker-timeout=120"]
    with (
        run_worker(f"--model={tiny_model}") as worker,
        run_scheduler(f"--worker={worker.address}", *flags) as scheduler,
        grpc.insecure_channel(scheduler.address) as channel,
    ):
        states = []
        channel.subscribe(states.append)
        stub = protocol("canvass/v1/canvass")[1].CanvassStub(channel)
        with frozen(worker.process.pid):
            call = stub.Answer.future(yes_no("Late."))
            ready = grpc.ChannelConnectivity.READY
            eventually(lambda: ready in states[:-1])
        assert len(call.result().answers) == 1


@pytest.mark.parametrize("aging", ["scheduler", "worker"])
def test_no_call_is_lost_while_connections_are_replaced(tiny_model, aging):
    flags = {"scheduler": [], "worker": [], aging: ["--max-connection-age=0.02"]}
    with (
        run_worker(f"--model={tiny_model}", "--threads=1", *flags["worker"]) as worker,
        run_scheduler(f"--worker={worker.address}", *flags["scheduler"]) as scheduler,
    ):
        load = ["--concurrency=8", "--seconds=2", "--shape=state=8,questions=1"]
        total = send_load(scheduler, *load)["total"]
    assert total["errors"] == {}
    assert total["answered"] == total["sent"] > 0


def test_a_stopping_scheduler_asks_http_clients_to_reconnect(tiny_model):
    with (
        run_worker(f"--model={tiny_model}") as worker,
        run_scheduler(f"--worker={worker.address}", "--drain-delay=600") as scheduler,
    ):
        connection = http.client.HTTPConnection(scheduler.url.removeprefix("http://"))

        def will_close():
            connection.request("GET", "/v1/models")
            with connection.getresponse() as reply:
                assert (reply.status, bool(reply.read())) == (200, True)
                return reply.will_close

        assert not will_close()
        scheduler.process.terminate()
        eventually(will_close)
