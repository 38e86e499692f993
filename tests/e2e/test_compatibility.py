"""What other System One clients and gateways send."""

import json
import shutil
import subprocess
from typing import Literal

import pydantic
import pytest
from pydantic_ai import Agent
from pydantic_ai.models.system_one import SystemOneModel
from pydantic_ai.providers.system_one import SystemOneProvider

from tests.support.client import ask, canvass, http, probabilities
from tests.support.processes import run_server

TEAM = {"type": "choice", "criteria": {"billing": None, "shipping": None}}
REQUEST = {"state": "Late.", "questions": {"q": TEAM | {"instructions": "Team?"}}}


def post(server, body):
    status, _, reply = http(f"{server.url}/v1/systemone", body)
    return status, reply


def test_jevcompat_passes_every_must(tiny_model, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    # This tokenizer needs that many tokens for 255 options.
    (model / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 32768}))
    (tmp_path / "keys").write_text("secret")
    with run_server(f"--model={model}", f"--api-keys={tmp_path}/keys") as server:
        command = ["jevcompat", "test", server.url, "--key=secret"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "MUST 32/32" in done.stdout


def test_pydantic_ai_with_a_temperature(server):
    class Routing(pydantic.BaseModel):
        team: Literal["billing", "shipping"] = pydantic.Field(description="Team?")

    model = SystemOneModel("jev-latest", provider=SystemOneProvider(base_url=server.url))
    agent = Agent(model, output_type=Routing, model_settings={"temperature": 0.2})
    result = agent.run_sync("Late.")
    assert isinstance(result.output, Routing)
    assert result.response.model_name == "tiny-qwen3"


@pytest.mark.parametrize("name", ["typesafe/jev-1.13", "~typesafe/jev-latest", "typesafe-ai/jev"])
def test_a_gateways_name_means_the_default_model(server, name):
    assert post(server, REQUEST | {"model": name})[1]["model"] == "tiny-qwen3"


def test_unknown_fields_change_nothing_and_are_listed(server):
    question = REQUEST["questions"]["q"] | {"weight": 2, "text": "Beside the instructions"}
    body = REQUEST | {"temperature": 0, "id": 1, "questions": {"q": question}}
    reply, plain = post(server, body)[1], post(server, REQUEST)[1]
    assert reply["x_ignored_fields"] == ["temperature", "questions.q.weight", "questions.q.text"]
    assert "x_ignored_fields" not in plain
    assert probabilities(reply) == probabilities(plain)
    assert ask(server, body)["x_ignored_fields"] == reply["x_ignored_fields"]
    batch = canvass("batch", "-", f"--server={server.address}", stdin=json.dumps(body))
    assert 'the unknown field "temperature" is ignored' in batch.stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"questions": {"q": TEAM | {"question": "Team?"}}}, 'did you mean "instructions"'),
        ({"questions": {"q": TEAM | {"Instrcution": "Team?"}}}, 'did you mean "instructions"'),
        ({"questions": {"q": {"type": "noul", "instructions": "?", "critera": {}}}}, '"criteria"'),
        ({"x-options": {"layout": "state_first"}}, 'did you mean "x_options"'),
        ({"modle": "other"}, 'did you mean "model"'),
        ({"assets": {"<image:1>": {"type": "image"}}}, "images are not supported"),
        ({"questions": {"q": TEAM | {"images": ["a.png"]}}}, "images are not supported"),
        ({"questions": {"q": {"type": "box"}}}, "images are not supported"),
    ],
)
def test_a_near_miss_or_an_image_is_refused(server, changes, message):
    status, reply = post(server, REQUEST | changes)
    assert status == 400
    assert message in reply["detail"]["message"]
