"""The HTTP routes, and bad input on both protocols."""

import gzip
import json
import zlib

import grpc
import pytest
from backports import zstd

from tests.support.client import http, metric, probabilities, yes_no
from tests.support.processes import memory_bytes, run_server

SO = {"type": "noul", "instructions": "Is it so?"}
MIB = 1 << 20


def request(state="s", question=SO, **fields):
    return json.dumps({"state": state, "questions": {"q": question}} | fields).encode()


@pytest.fixture
def post(server):
    return lambda body, **headers: http(
        f"{server.url}/v1/systemone", body, {k.replace("_", "-"): v for k, v in headers.items()}
    )


def streamed_zstd(*parts):
    """A frame that does not declare its size, as the JavaScript SDK sends."""
    compressor = zstd.ZstdCompressor()
    return b"".join(map(compressor.compress, parts)) + compressor.flush()


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [
        ("gzip", gzip.compress),
        ("zstd", streamed_zstd),
        ("ZSTD", zstd.compress),
        ("identity", bytes),
    ],
)
def test_encodings(post, encoding, encode):
    body = request("word " * 300)
    expected = probabilities(post(body)[2])
    assert probabilities(post(encode(body), Content_Encoding=encoding)[2]) == pytest.approx(
        expected, abs=1e-4
    )


def test_a_chunked_body(post):
    body = request()
    assert post(iter([body[:9], body[9:]]))[0] == 200


def test_the_trace_says_what_was_weighed(post):
    _, headers, reply = post(request(x_options={"consistency": "joint", "priority": "background"}))
    trace = reply["x_trace"]
    predictions = {c["strategy"]: c["predicted_ms"] for c in trace["candidates"]}
    assert predictions.keys() == {"single_pass", "fork_kv"}
    assert list(predictions.values()) == sorted(predictions.values())
    assert trace["predicted_ms"] == predictions[trace["strategy"]] > 0
    assert f"{trace['predicted_ms']:.1f} ms, against" in trace["reason"]
    assert trace["request_id"] == headers["x-typesafe-request-id"]


def test_a_lone_surrogate_reads_as_the_replacement_character(post):
    def p(state):
        return post(request({"cut": state}))[2]["answers"]["q"]["noul"]

    assert p("smile \ud83d") == pytest.approx(p("smile \ufffd"), abs=1e-5)
    assert p("smile \ud83d") != pytest.approx(p("smile "), abs=1e-4)


def test_the_last_of_a_repeated_id_wins(post):
    score = json.dumps({"type": "score", "criteria": ["a", "b"]})
    so = json.dumps(SO)
    body = f'{{"state": "s", "questions": {{"q": {so}, "r": {so}, "q": {score}}}}}'
    answers = post(body.encode())[2]["answers"]
    assert [(name, answer["type"]) for name, answer in answers.items()] == [
        ("q", "score"),
        ("r", "noul"),
    ]


@pytest.mark.parametrize(
    ("body", "kind", "place"),
    [
        (b"", "json_invalid", []),
        (b'{"state": ', "json_invalid", []),
        (b'{"state": "\xff"}', "json_invalid", []),
        (b'{"state": 1e999}', "json_invalid", []),
        (b"[]", "wrong_type", []),
        (request(None), "missing", ["state"]),
        (request(7), "wrong_type", ["state"]),
        (request(questions={}), "too_short", ["questions"]),
        (request(question={}), "missing", ["questions", "q", "type"]),
        (request(question={"type": "choice"}), "missing", ["questions", "q", "choice", "criteria"]),
        (
            request(question=SO | {"instructions": 1}),
            "wrong_type",
            ["questions", "q", "noul", "instructions"],
        ),
        (
            request(question={"type": "score", "criteria": []}),
            "too_short",
            ["questions", "q", "score", "criteria"],
        ),
        (
            request(question={"type": "score", "criteria": ["x"] * 11}),
            "too_long",
            ["questions", "q", "score", "criteria"],
        ),
    ],
)
def test_a_misshapen_body_is_a_422_with_its_place(post, body, kind, place):
    status, _, reply = post(body)
    [fault] = reply["detail"]
    assert (status, fault["type"], fault["loc"]) == (422, kind, ["body", *place])


@pytest.mark.parametrize(
    ("body", "error_type"),
    [
        (request(questions={"": SO}), None),
        (request(question={"type": "noul"}), None),
        (request(question={"type": "choice", "criteria": {}}), None),
        (request(question={"type": "box"}), "api_usage_error"),
        (request(modle="a"), "api_usage_error"),
        (request(model="gpt"), "api_usage_error"),
        (request(x_options={"strategy": "diffusion_canvas"}), "api_usage_error"),
    ],
)
def test_a_400_has_the_hosted_shape(post, body, error_type):
    status, _, reply = post(body)
    assert status == 400
    assert (
        reply["detail"]["error_type"] == error_type
        if error_type
        else isinstance(reply["detail"], str)
    )


def test_paths_methods_and_encodings_that_are_not_served(server, post):
    replies = {
        404: http(f"{server.url}/v2/systemone", request()),
        405: http(f"{server.url}/v1/systemone"),
        415: post(request(), Content_Encoding="br"),
        400: post(request(), Content_Encoding="zstd"),
    }
    for expected, (status, headers, body) in replies.items():
        assert (status, type(body["detail"])) == (expected, str)
        assert headers["x-typesafe-request-id"].startswith("req_")
    assert replies[405][1]["Allow"] == "POST"
    assert post(request(), Content_Encoding="gzip, zstd")[0] == 415
    assert post(request(), Content_Type="multipart/form-data; boundary=x")[0] == 415


def test_bytes_that_are_no_message_are_an_invalid_argument(server):
    state_not_utf8 = yes_no("##").SerializeToString().replace(b"##", b"\xff\xff")
    with grpc.insecure_channel(server.address) as channel:
        for message in (b"\xff\xff\xff", state_not_utf8):
            for call in (
                channel.unary_unary("/canvass.v1.Canvass/Answer"),
                lambda m: list(channel.unary_stream("/canvass.v1.Canvass/AnswerStream")(m)),
            ):
                with pytest.raises(grpc.RpcError, match="cannot be parsed") as error:
                    call(message)
                assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_huge_input_is_refused_in_bounded_memory(tiny_model):
    zeros = [bytes(16 * MIB)] * 32
    squeeze = zlib.compressobj(1, wbits=31)
    gzip_bomb = b"".join(map(squeeze.compress, zeros)) + squeeze.flush()
    cases = [
        (422, b'{"state": ' + b"[" * 100_000, {}),
        (422, b'{"state": [' + b"0," * (15 * MIB) + b"0]}", {}),
        (400, request("a" * (31 * MIB)), {}),
        (413, request("a" * (40 * MIB)), {}),
        (413, iter([b" " * MIB] * 40), {}),
        (413, streamed_zstd(*zeros), {"Content-Encoding": "zstd"}),
        (413, gzip_bomb, {"Content-Encoding": "gzip"}),
    ]
    with run_server(f"--model={tiny_model}") as server:
        [scheduler] = server.children("sched")
        before = memory_bytes(scheduler, "VmRSS")
        for expected, body, headers in cases:
            assert http(f"{server.url}/v1/systemone", body, headers)[0] == expected
        with grpc.insecure_channel(server.address) as channel:
            call = channel.unary_unary("/canvass.v1.Canvass/Answer")
            for size, compression in ((40, None), (512, grpc.Compression.Gzip)):
                with pytest.raises(grpc.RpcError) as error:
                    call(bytes(size * MIB), compression=compression)
                assert error.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert memory_bytes(scheduler, "VmHWM") - before < 300 * MIB
        assert memory_bytes(scheduler, "VmRSS") - before < 100 * MIB
        assert http(f"{server.url}/v1/systemone", request())[0] == 200
        assert metric(server, "requests_total", code="INTERNAL") == 0
