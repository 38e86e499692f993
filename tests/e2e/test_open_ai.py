"""OpenAI's SDK, with only its base URL changed."""

import json

import openai
import pytest
from openai.types import Decision, Model

from tests.support.client import ask
from tests.support.processes import run_server

QUESTIONS = [
    {"type": "predicate", "name": "refund", "instructions": "The customer wants money back."},
    {
        "type": "choice",
        "name": "team",
        "instructions": [{"type": "input_text", "text": "Who should reply?"}],
        "choices": [{"value": "support"}, {"value": "billing", "description": "Charges"}],
    },
    {
        "type": "score",
        "instructions": "How urgent?",
        "levels": [{"label": "low"}, {"label": "high", "description": "Today"}],
    },
]
SAME = {
    "refund": {"type": "noul", "instructions": "The customer wants money back."},
    "team": {
        "type": "choice",
        "instructions": "Who should reply?",
        "criteria": {"support": None, "billing": "Charges"},
    },
    "urgent": {"type": "score", "instructions": "How urgent?", "criteria": ["low", "high: Today"]},
}
CALL = {"type": "function_call", "call_id": "1", "name": "look_up", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "1", "output": "paid twice"}


def client_of(server, key="unused"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


def decide(client, **fields):
    """The SDK does not validate replies by itself."""
    fields = {"model": "gpt-6-luna", "input": "Hello.", "questions": QUESTIONS} | fields
    text = client.decisions.with_raw_response.create(**fields).text
    return Decision.model_validate(json.loads(text), strict=True)


@pytest.mark.parametrize(
    ("given", "state"),
    [
        ("Billed twice.", "Billed twice."),
        ([{"role": "user", "content": [{"type": "input_text", "text": t} for t in "ab"]}], "a\nb"),
        ([{"role": "user", "content": [{"type": "input_json", "data": {"n": 2}}]}], {"n": 2}),
        ([{"role": "user", "content": "Hi"}, CALL, OUTPUT],) * 2,
    ],
)
def test_the_answers_are_those_of_the_same_request_in_system_one(given, state, server):
    reply = decide(client_of(server), input=given, prompt_cache_key="k")
    same = ask(server, {"state": state, "questions": SAME})
    refund, team, urgent = reply.answers
    assert [answer.name for answer in reply.answers] == ["refund", "team", None]
    assert refund.probability == same["answers"]["refund"]["noul"]
    assert team.choice == same["answers"]["team"]["choice"]
    shares = [(one.value, one.probability) for one in team.probabilities]
    assert shares == list(same["answers"]["team"]["probabilities"].items())
    assert urgent.score == same["answers"]["urgent"]["score"]
    assert [(one.value, one.label) for one in urgent.probabilities] == [(0, "low"), (1, "high")]
    assert reply.usage.total_tokens == same["usage"]["input_tokens"]


def test_true_is_not_the_string_and_names_may_repeat(server):
    values = [True, "true", False]
    question = QUESTIONS[1] | {"choices": [{"value": value} for value in values]}
    first, second = decide(client_of(server), questions=[question, question]).answers
    assert [one.value for one in first.probabilities] == values
    assert first == second


def test_errors_are_the_sdks_own(tiny_model, tmp_path):
    (tmp_path / "keys").write_text("a-long-enough-key-for-this-test\n")
    image = [{"role": "user", "content": [{"type": "input_image", "image_url": "data:,"}]}]
    misspelt = [{"type": "predicate", "instruction": "?"}]
    with run_server(
        f"--model={tiny_model}", f"--api-keys={tmp_path / 'keys'}", "--http-port=0"
    ) as server:
        client = client_of(server, "a-long-enough-key-for-this-test")
        for fields, kind, code, param in [
            ({"model": "other"}, openai.NotFoundError, "model_not_found", None),
            ({"input": "x " * 9000}, openai.BadRequestError, "context_length_exceeded", None),
            ({"input": image}, openai.BadRequestError, None, "input"),
            ({"questions": misspelt}, openai.BadRequestError, None, "questions.0.instruction"),
        ]:
            with pytest.raises(kind) as raised:
                decide(client, **fields)
            assert (raised.value.code, raised.value.param) == (code, param)
        with pytest.raises(openai.AuthenticationError):
            decide(client_of(server, "wrong"))


def test_it_lists_the_models(server):
    client = client_of(server)
    names = [Model.model_validate(model.to_dict()).id for model in client.models.list()]
    assert decide(client, model=names[0]).model == names[0]
