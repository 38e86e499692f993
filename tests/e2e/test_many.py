"""AnswerStream, AnswerBatch and CountTokens."""

import grpc
import pytest

from tests.support.client import connect, eventually, frozen, metric, yes_no
from tests.support.models import MAX_POSITIONS
from tests.support.processes import protocol, run_server

pb, _ = protocol("canvass/v1/canvass")


@pytest.fixture(scope="module")
def stub(server):
    with connect(server) as opened:
        yield opened


def by_id(answers):
    return {
        (a.id, i): p
        for a in answers
        for i, p in enumerate(
            [o.probability for o in a.choice.probabilities] or [a.yes_no.probability]
        )
    }


def batch_of(states, questions=2):
    return pb.AnswerBatchRequest(states=states, questions=yes_no("", questions).questions)


def test_a_stream_gives_each_answer_once_and_some_before_the_end(stub):
    request = yes_no("A parcel is late.", 400, options={"strategy": "STRATEGY_FORK_KV"})
    request.questions.add(id="wide", choice={"options": [{"name": f"n {i}"} for i in range(255)]})
    parts = list(stub.AnswerStream(request))
    streamed = [answer for part in parts for answer in part.answers]
    assert len(parts) > 1
    assert sorted(a.id for a in streamed) == sorted(q.id for q in request.questions)
    assert by_id(streamed) == pytest.approx(by_id(stub.Answer(request).answers), abs=1e-4)
    assert [part.HasField("trace") for part in parts] == [False] * (len(parts) - 1) + [True]
    assert {part.model for part in parts} == {"tiny-qwen3"}


def test_each_state_of_a_batch_has_its_own_result(stub):
    texts = [f"Ticket {i}" for i in range(150)]
    states = [{"json": "{"}, *({"text": text} for text in texts), {"text": "1" * 5000}, {}]
    broken, *results, long, unset = stub.AnswerBatch(batch_of(states)).results
    for text, result in zip(texts, results, strict=True):
        assert by_id(result.response.answers) == pytest.approx(
            by_id(stub.Answer(yes_no(text, 2)).answers), abs=1e-4
        )
    for result, message in ((broken, "not valid JSON"), (long, "too long"), (unset, "no state")):
        assert result.error.code == grpc.StatusCode.INVALID_ARGUMENT.value[0]
        assert message in result.error.message


def test_a_batch_reads_each_state_in_its_own_layout_and_in_every_rotation(stub):
    # This choice comes before the short states, and after the long one.
    wide = {"id": "wide", "choice": {"options": [{"name": f"team {i}"} for i in range(9)]}}
    asked = {"questions": [wide, *yes_no("").questions], "options": {"rotations": 3}}
    states = [{"text": text} for text in ("Short.", "A long one. " * 200, "Brief.")]
    results = stub.AnswerBatch(pb.AnswerBatchRequest(states=states, **asked)).results
    state_leads = []
    for state, result in zip(states, results, strict=True):
        request = pb.AnswerRequest(state=state, **asked)
        alone = stub.Answer(request)
        assert result.response.usage == alone.usage
        assert by_id(result.response.answers) == pytest.approx(by_id(alone.answers), abs=1e-4)
        prompt = stub.ShowPrompts(request).prompts[0].text
        state_leads.append(prompt.index(state["text"].strip()) < prompt.index("team 0"))
    assert state_leads == [False, True, False]


@pytest.mark.parametrize(
    ("states", "questions", "message"),
    [
        (0, 1, "no states"),
        (1, 0, "no questions"),
        (1025, 1, "1025 states"),
        (1024, 513, "probabilities"),
    ],
)
def test_a_fault_of_the_whole_batch_fails_it(stub, states, questions, message):
    with pytest.raises(grpc.RpcError, match=message) as error:
        stub.AnswerBatch(batch_of([{"text": "s"}] * states, questions))
    assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_batch_larger_than_the_queue_waits_for_room_but_a_full_queue_refuses_it(tiny_model):
    flags = [f"--model={tiny_model}", "--max-queued-requests=2", "--worker-timeout=60"]
    flags += ["--max-queue-wait=0"]
    request = batch_of([{"text": f"Ticket {i}"} for i in range(20)])
    with run_server(*flags) as server, connect(server) as stub:
        with frozen(*server.children("worker")):
            call = stub.AnswerBatch.future(request)
            eventually(lambda: metric(server, "queue_requests") == 2)
            with pytest.raises(grpc.RpcError, match="overloaded"):
                stub.AnswerBatch(request)
        assert [r.WhichOneof("outcome") for r in call.result().results] == ["response"] * 20


def test_counting_agrees_with_answering_and_goes_beyond_the_limit(stub):
    request = yes_no("A parcel is late.", 3)
    count = stub.CountTokens(request)
    assert count.input_tokens == stub.Answer(request).usage.input_tokens
    assert count.state_tokens == stub.Answer(request).trace.cached_tokens
    assert count.state_tokens < count.longest_prompt_tokens < count.input_tokens

    short, long = (stub.CountTokens(yes_no("1" * digits, 0)) for digits in (10, 9010))
    assert long.input_tokens - short.input_tokens == 9000
    assert long.longest_prompt_tokens > long.max_tokens == MAX_POSITIONS
