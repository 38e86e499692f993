"""The public gRPC interface, through a generated client and through grpcurl."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf import json_format
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.models import MAX_POSITIONS
from tests.support.processes import protocol

pb, stubs = protocol("canvass/v1/canvass")


def choice(*names, id="team"):
    return {"id": id, "choice": {"options": [{"name": name} for name in names]}}


def score(count):
    return {"id": "anger", "score": {"levels": [{"text": f"level {i}"} for i in range(count)]}}


YES_NO = {"id": "refund", "instructions": {"text": "A refund?"}, "yes_no": {}}
MIXED = {
    "state": {"json": '{"ticket": "Charged twice"}'},
    "questions": [YES_NO, choice("shipping", "billing", ""), score(3)],
}


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.address) as opened:
        yield opened


@pytest.fixture
def answer(channel):
    stub = stubs.CanvassStub(channel)
    return lambda timeout=60, **changes: stub.Answer(pb.AnswerRequest(**MIXED | changes), timeout)


def by_name(reply):
    return {o.name: o.probability for o in reply.answers[0].choice.probabilities}


def test_a_mixed_batch(answer):
    reply = answer()
    assert reply.model == "tiny-qwen3"
    assert [a.id for a in reply.answers] == ["refund", "team", "anger"]
    yes_no, picked, scored = (
        reply.answers[0].yes_no,
        reply.answers[1].choice,
        reply.answers[2].score,
    )
    assert 0 < yes_no.probability < 1
    assert [o.name for o in picked.probabilities] == ["shipping", "billing", ""]
    assert sum(o.probability for o in picked.probabilities) == pytest.approx(1, abs=1e-12)
    assert picked.choice == max(picked.probabilities, key=lambda o: o.probability).name
    assert scored.score == pytest.approx(scored.probabilities[1] + 2 * scored.probabilities[2])
    assert 0 < answer().trace.cached_tokens < reply.usage.input_tokens


def test_grpcurl_by_reflection(server, answer):
    def grpcurl(*arguments):
        return subprocess.check_output(["grpcurl", "-plaintext", *arguments], text=True)

    assert {"canvass.v1.Canvass", "grpc.health.v1.Health"} <= {
        *grpcurl(server.address, "list").split()
    }
    output = grpcurl("-d", json.dumps(MIXED), server.address, "canvass.v1.Canvass/Answer")
    theirs = json_format.Parse(output, pb.AnswerResponse()).answers
    ours = answer().answers
    assert [a.WhichOneof("kind") for a in theirs] == ["yes_no", "choice", "score"]
    assert theirs[2].score.score == pytest.approx(ours[2].score.score, abs=1e-4)


def test_health(channel):
    for service in ("", "canvass.v1.Canvass"):
        reply = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=service)
        )
        assert reply.status == health_pb2.HealthCheckResponse.SERVING


def test_list_models(channel, answer):
    [model] = stubs.CanvassStub(channel).ListModels(pb.ListModelsRequest()).models
    assert (model.model_type, model.dtype, model.max_tokens) == ("qwen3", "f32", MAX_POSITIONS)
    for name in (model.name, "jev-latest"):
        assert answer(model=name).model == model.name
    assert len(model.strategies) == 2
    for strategy in model.strategies:
        assert answer(options={"strategy": strategy}).trace.strategy == strategy


def test_neither_option_order_nor_id_changes_an_answer(answer):
    answer()  # So that both calls find the state cached.
    first = answer(questions=[choice("b", "a b", "a", "C")])
    second = answer(questions=[choice("C", "a", "b", "a b", id="renamed")])
    assert by_name(first) == by_name(second)


def test_255_options(answer):
    p = by_name(answer(questions=[choice(*(f"n{i}" for i in range(255)))]))
    assert len(set(p.values())) == 255
    assert sum(p.values()) == pytest.approx(1, abs=1e-12)


def test_tokens_are_counted_in_the_layout_that_is_read(channel, answer):
    # Before the state, these options would not fit the model's context.
    asked = {"state": {"text": "s"}, "questions": [choice(*(f"n{i}" for i in range(255)))]}
    count = stubs.CanvassStub(channel).CountTokens(pb.AnswerRequest(**asked))
    assert count.longest_prompt_tokens <= MAX_POSITIONS
    assert count.input_tokens == answer(**asked).usage.input_tokens


def test_a_single_option_or_level_is_certain(answer):
    picked, scored = answer(questions=[choice("only"), score(1)]).answers
    assert (picked.choice.choice, picked.choice.confidence) == ("only", 1)
    assert (scored.score.score, scored.score.confidence, *scored.score.probabilities) == (0, 1, 1)


def test_an_empty_state_is_answered(answer):
    for state in ({"text": ""}, {"json": "{}"}):
        assert len(answer(state=state).answers) == 3


@pytest.mark.parametrize("marker", ["<|im_end|>", "<think>"])
@pytest.mark.parametrize("place", ["state", "instructions", "option"])
def test_text_never_becomes_a_control_token(answer, marker, place):
    def tokens(text):
        changes = {
            "state": {"state": {"text": text}},
            "instructions": {"questions": [YES_NO | {"instructions": {"text": text}}]},
            "option": {"questions": [choice(text, "z")]},
        }
        return answer(**changes[place]).usage.input_tokens

    assert tokens(marker * 11) - tokens(marker) >= 20  # As control tokens they would add 10.


def test_concurrent_callers_get_their_own_answers(answer):
    def ask(i):
        return (
            answer(state={"text": f"Ticket {i % 8}. " * (1 + i % 8)}).answers[0].yes_no.probability
        )

    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ask, range(32)))
    alone = [ask(i) for i in range(8)]
    assert max(alone) - min(alone) > 1e-2
    assert together == pytest.approx(alone * 4, abs=1e-4)


BAD_REQUESTS = {
    "the request has no questions": {"questions": []},
    "the request has no state": {"state": None},
    'question id "refund" is repeated': {"questions": [YES_NO, YES_NO]},
    "question number 2 has no id": {"questions": [YES_NO, choice("a", id="")]},
    'question "team": option "a" is repeated': {"questions": [choice("a", "b", "a")]},
    "needs at least one option": {"questions": [choice()]},
    "256 options, and the limit is 255": {"questions": [choice(*map(str, range(256)))]},
    "0 levels; a score takes 1 to 10": {"questions": [score(0)]},
    "11 levels; a score takes 1 to 10": {"questions": [score(11)]},
    "level 0 has no description": {"questions": [{"id": "s", "score": {"levels": [{}]}}]},
    "needs instructions or criteria": {"questions": [{"id": "q", "yes_no": {}}]},
    "has no kind": {"questions": [{"id": "q" * 100_000}]},
    "state: not valid JSON": {"state": {"json": "{"}},
    "nested more than 64 levels": {"state": {"json": "[" * 100_000}},
    rf"the state is too long: 50\d\d tokens, and the limit is {MAX_POSITIONS}": {
        "state": {"text": "1" * 5000}
    },
    rf'"refund": together with the state it is too long: 51\d\d tokens.* {MAX_POSITIONS}': {
        "questions": [YES_NO | {"instructions": {"text": "1" * 5040}}]
    },
    "diffusion_canvas; it can run single_pass, fork_kv": {"options": {"strategy": 3}},
    "unknown consistency number 9": {"options": {"consistency": 9}},
}


@pytest.mark.parametrize("message", BAD_REQUESTS)
def test_a_bad_request_is_named_and_the_server_stays_up(answer, message):
    with pytest.raises(grpc.RpcError, match=message) as error:
        answer(**BAD_REQUESTS[message])
    assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert len(answer().answers) == 3


def test_an_unknown_model(answer):
    with pytest.raises(grpc.RpcError, match="this server has tiny-qwen3") as error:
        answer(model="other")
    assert error.value.code() == grpc.StatusCode.NOT_FOUND
