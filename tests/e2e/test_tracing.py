"""Traces and request ids, as an OTLP receiver and the log see them."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.client import connect, eventually, http, yes_no
from tests.support.processes import run_server

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
HEADERS = {"traceparent": f"00-{TRACE}-{PARENT}-01", "x-request-id": "order-17"}
REQUEST = {"state": "Secret state", "questions": {"q": {"type": "noul", "instructions": "Secret?"}}}


@contextlib.contextmanager
def receiver():
    """Gives its URL, and the bodies that it has been sent."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/traces"
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


def spans_in(bodies):
    """Pairs of a service's name and a span."""
    return [
        (
            next(
                a.value.string_value for a in group.resource.attributes if a.key == "service.name"
            ),
            span,
        )
        for body in bodies
        for group in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_one_trace_goes_through_scheduler_and_worker(tiny_model, monkeypatch, protocol):
    with receiver() as (url, bodies):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with run_server(f"--model={tiny_model}", "--threads=1") as server, connect(server) as stub:
            if protocol == "http":
                assert http(f"{server.url}/v1/systemone", REQUEST, HEADERS)[0] == 200
            else:
                stub.Answer(yes_no("Secret state"), metadata=list(HEADERS.items()))
            unsampled = {"traceparent": f"00-{'1' * 32}-{PARENT}-00"}
            assert http(f"{server.url}/v1/systemone", REQUEST, unsampled)[0] == 200
            assert http(f"{server.url}/v1/systemone", REQUEST | {"model": "Secret"})[0] == 400
    spans = spans_in(bodies)
    assert len(spans) == 3
    own = {service: span for service, span in spans if span.trace_id.hex() == TRACE}
    scheduler, worker = own["canvass-scheduler"], own["canvass-worker"]
    assert (scheduler.parent_span_id.hex(), worker.parent_span_id) == (PARENT, scheduler.span_id)
    for span in (scheduler, worker):
        assert {a.key: a.value.string_value for a in span.attributes}[
            "canvass.request_id"
        ] == "order-17"
    assert [span.status.message for _, span in spans if span.status.code] == ["NOT_FOUND"]
    assert b"Secret" not in b"".join(bodies)


def test_the_callers_ids_reach_the_reply_and_the_log_with_no_exporter(tiny_model):
    with run_server(f"--model={tiny_model}", "--threads=1", "--log-format=json") as server:
        _, headers, reply = http(f"{server.url}/v1/systemone", REQUEST, HEADERS)
        assert headers["x-request-id"] == reply["x_trace"]["request_id"] == "order-17"
        eventually(lambda: "order-17" in server.log())
        [line] = [json.loads(line) for line in server.log().splitlines() if "order-17" in line]
        assert line["trace_id"] == TRACE
        for bad in ('a" code="OK', "x" * 129):
            odd = {"x-request-id": bad, "traceparent": "junk"}
            status, headers, _ = http(f"{server.url}/v1/systemone", REQUEST, odd)
            assert (status, headers["x-request-id"][:4]) == (200, "req_")
