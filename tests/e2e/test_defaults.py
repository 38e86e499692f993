"""What a caller gets with no flags: the model, its precision and its built-in temperatures."""

import json
import platform

import numpy as np
import pytest

from tests.support import cases, hub, models
from tests.support.client import (
    EXAMPLE,
    ask,
    assert_fails,
    canvass,
    connect,
    generate,
    probabilities,
)
from tests.support.processes import ROOT, protocol, run_server

REQUEST = json.loads(EXAMPLE.read_text())
RAW = REQUEST | {"x_options": {"uncalibrated": True}}
OTHER = f"acme/other@{hub.COMMIT}"
MEASURED = json.loads((ROOT / "common" / "model" / "models.json").read_text())


def served_model(server):
    with connect(server) as stub:
        return stub.ListModels(protocol("canvass/v1/canvass")[0].ListModelsRequest()).models[0]


@pytest.fixture
def stand_ins(tiny_model, tmp_path, monkeypatch):
    hub.fill_cache(tmp_path / "hub", tiny_model, models.DEFAULT_MODEL, "acme/other")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def test_the_default_model_is_tempered_unless_the_request_says(stand_ins):
    temperatures = MEASURED[models.DEFAULT_MODEL]["temperatures"]
    with run_server("--threads=1") as server:
        model, tempered, raw = served_model(server), ask(server, REQUEST), ask(server, RAW)
        earlier = ask(server, REQUEST | {"x_options": {"prompt_version": 1}})
    assert model.name == f"{models.DEFAULT_MODEL}@{hub.COMMIT}"
    assert (model.dtype == "int8") == (platform.machine() == "x86_64")
    for name, answer in raw["answers"].items():
        temperature = temperatures[answer["type"]]
        weights = np.array(list(cases.distribution(answer).values())) ** (1 / temperature)
        found = list(cases.distribution(tempered["answers"][name]).values())
        assert found == pytest.approx(weights / weights.sum())
        assert f"{answer['type']} {temperature:g}" in tempered["x_trace"]["calibration"]
    assert "calibration" not in raw["x_trace"]
    assert "calibration" not in earlier["x_trace"]


def test_a_model_that_was_not_measured_is_left_as_it_is(stand_ins):
    with run_server("--model=acme/other", "--threads=1") as server:
        assert served_model(server).dtype != "int8"
        assert probabilities(ask(server, REQUEST)) == probabilities(ask(server, RAW))


def test_a_calibration_supplies_its_model_precision_and_format(stand_ins, tmp_path):
    train = cases.write(tmp_path / "train.jsonl", cases.make(40, seed=1))
    flags = ["--model=acme/other", "--dtype=int8", "--prompt-format=1"]
    cases.succeed("calibrate", train, *flags, "-o", tmp_path / "c.json")
    with run_server(f"--calibration={tmp_path}/c.json", "--threads=1") as server:
        model = served_model(server)
    assert (model.name, model.dtype, model.prompt_version) == (OTHER, "int8", 1)
    assert model.calibration


def test_a_calibration_is_fitted_without_the_built_in_temperatures(stand_ins, tmp_path):
    train = cases.write(tmp_path / "train.jsonl", cases.make(40, seed=1))
    fitted = []
    for model in (models.DEFAULT_MODEL, "acme/other"):
        flags = [f"--model={model}", "--dtype=f32", "--head-depth=0"]
        cases.succeed("calibrate", train, *flags, "-o", tmp_path / "c.json")
        fitted.append(json.loads((tmp_path / "c.json").read_text())["questions"])
    assert fitted[0] == fitted[1]


def test_an_adapter_supplies_its_model_and_format(stand_ins, tmp_path):
    train = cases.write(tmp_path / "train.jsonl", cases.make(8, seed=1))
    flags = ["--model=acme/other", "--prompt-format=1", "--epochs=1"]
    cases.succeed("tune", train, *flags, "-o", tmp_path / "adapter")
    with run_server(f"--adapter={tmp_path}/adapter", "--threads=1") as server:
        model = served_model(server)
    assert (model.name, model.prompt_version) == (OTHER.replace("@", "+adapter@"), 1)


def test_a_calibration_for_a_folder_asks_for_it():
    sample = ROOT / "tests" / "fixtures" / "calibration-v1.json"
    assert_fails(canvass("ask", EXAMPLE, f"--calibration={sample}"), "give --model")


def test_the_real_default_model_gets_plain_questions_right():
    models.download_all(models.DEFAULT_MODEL)
    with run_server("--short-profile-seconds=0.1") as server:
        answers = ask(server, REQUEST)["answers"]
        terse = {"state": "Refund me now.", "questions": {"q": REQUEST["questions"]["refund"]}}
        assert ask(server, terse)["answers"]["q"]["noul"] > 0.8
    assert answers["praise"]["noul"] < 0.2 < 0.8 < answers["refund"]["noul"]
    assert answers["team"]["choice"] == "billing"
    assert answers["anger"]["score"] > 1


def test_the_default_model_extracts_by_the_schemas_own_words():
    models.download_all(models.DEFAULT_MODEL)
    code = {"type": "string", "maxLength": 20, "description": "The ISO code of the currency"}
    optional = {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None}
    with run_server() as server:

        def extract(prompt, state, required, **properties):
            schema = {"type": "object", "properties": properties, "required": required}
            return json.loads(
                generate(server, prompt=prompt, state=state, json_schema=schema)["text"]
            )

        order = extract("Extract as JSON.", "Order A17 came to twelve euros.", ["code"], code=code)
        person = extract(
            "Extract the person as JSON.",
            "Ada Stone is 41 and works as a baker.",
            ["name"],
            name={"type": "string"},
            age_years=optional,
        )
    assert order == {"code": "EUR"}
    assert person == {"name": "Ada Stone", "age_years": 41}
