"""The routes for many states and for counting, and the OpenAPI document that describes them all."""

import json
import subprocess

from tests.support.client import EXAMPLE, ask, http
from tests.support.processes import protocol

REQUEST = json.loads(EXAMPLE.read_text())


def test_a_batch_answers_each_state_as_it_is_answered_alone(server):
    states = ["One.", {"two": [2]}, "x " * 9000]
    body = {"states": states, "questions": REQUEST["questions"], "temperature": 1}
    status, _, reply = http(f"{server.url}/v1/batch", body)
    assert (status, reply["x_ignored_fields"]) == (200, ["temperature"])
    for state, result in zip(states[:2], reply["results"], strict=False):
        assert result["answers"] == ask(server, REQUEST | {"state": state})["answers"]
    assert reply["results"][2]["error"]["code"] == "INVALID_ARGUMENT"
    status, _, reply = http(f"{server.url}/v1/batch", body | {"states": ["One.", 2]})
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", "states", "1"])


def test_a_count_is_what_the_answer_then_uses(server):
    count = http(f"{server.url}/v1/count_tokens", REQUEST)[2]
    assert count["input_tokens"] == ask(server, REQUEST)["usage"]["input_tokens"]
    assert count["state_tokens"] < count["longest_prompt_tokens"] < count["input_tokens"]


def test_the_document_has_every_option(server):
    schemas = http(f"{server.url}/openapi.json")[2]["components"]["schemas"]
    fields = protocol("canvass/v1/canvass")[0].Options.DESCRIPTOR.fields_by_name
    assert set(schemas["Options"]["properties"]) == set(fields) - {
        "hidden_depth_percent",
        "mean_depth_percents",
    }


def test_schemathesis_finds_no_reply_that_breaks_the_document(server, tmp_path):
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    flags = [f"--checks={checks}", "--phases=fuzzing", "--max-examples=25", "--seed=1"]
    command = [
        "schemathesis",
        "run",
        f"{server.url}/openapi.json",
        *flags,
        "--suppress-health-check=all",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
