"""Clients that keep their connections must not stay on one scheduler for ever."""

import http.client

import grpc
import pytest

from loadtest.processes import protocol, run_scheduler, run_worker, send_load
from tests.support.client import eventually, frozen, yes_no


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
