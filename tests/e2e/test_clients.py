"""Builds and runs each client example with the commands that docs/clients.md gives."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deploy.manual import blocks
from tests.deploy.programs import need, run
from tests.support.client import ask
from tests.support.processes import run_server

SCRIPTS = {block.heading: block.script for block in blocks("docs/clients.md")}
NEEDS = {"Go": ["go", "protoc-gen-go-grpc"], "Java": ["javac", "grpc_java_plugin"]}
REQUEST = {
    "state": "I was charged twice. Please refund one charge.",
    "questions": {
        "refund": {"type": "noul", "instructions": "Is this about a refund?"},
        "team": {
            "type": "choice",
            "instructions": "Which team should handle it?",
            "criteria": {"billing": None, "shipping": None},
        },
        "anger": {
            "type": "score",
            "instructions": "How angry is the writer?",
            "criteria": ["calm", "annoyed", "furious"],
        },
    },
}


def read(name, output):
    """The probability, the choice and the score that an example printed."""
    if name == "curl":
        refund, team, anger = json.loads(output)["answers"].values()
        return refund["noul"], team["choice"], anger["score"]
    if name == "grpcurl":
        refund, team, anger = json.loads(output)["answers"]
        return refund["yes_no"]["probability"], team["choice"]["choice"], anger["score"]["score"]
    refund, team, anger = re.search(r"refund: (.+)\nteam: (.+)\nanger: (.+)", output).groups()
    return float(refund), team, float(anger)


@pytest.fixture(scope="module")
def outcomes(tiny_model, tmp_path_factory):
    """What they should print, and what each will. They compile side by side."""
    folder = tmp_path_factory.mktemp("clients")
    (folder / "keys").write_text("sesame\n")
    flags = [f"--model={tiny_model}", "--dtype=f32", "--threads=1", f"--api-keys={folder}/keys"]
    with run_server(*flags) as server, ThreadPoolExecutor(2) as threads:
        env = {"CANVASS_SERVER": server.address, "CANVASS_URL": server.url}
        env |= {"CANVASS_API_KEY": "sesame", "TMPDIR": str(folder)}

        def example(name):
            need(*NEEDS.get(name, []))
            return run("bash", "-ec", SCRIPTS[name], env=env)

        expected = ask(server, REQUEST, f"--api-key-file={folder}/keys")
        yield read("curl", json.dumps(expected)), {n: threads.submit(example, n) for n in SCRIPTS}


@pytest.mark.parametrize("name", SCRIPTS)
def test_it_prints_the_servers_answers(outcomes, name):
    expected, outputs = outcomes
    assert read(name, outputs[name].result()) == pytest.approx(expected, abs=2e-4)
