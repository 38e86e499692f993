"""A revision names one set of weights."""

import json
import shutil

import grpc
import pytest
import safetensors.torch

from tests.support.client import EXAMPLE, ask, canvass, connect, eventually, probabilities, yes_no
from tests.support.processes import run_server

REQUEST = json.loads(EXAMPLE.read_text())


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


def revision(folder):
    done = canvass("ask", "--json", "--state=s", "--yes-no=So?", f"--model={folder}")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["x_revision"]


def test_one_changed_byte_changes_a_folders_revision(folder):
    """The file is large enough for the samples of the first digest to miss that byte."""
    path = folder / "model.safetensors"
    tensors = safetensors.torch.load(path.read_bytes())
    tensors["unused"] = tensors["model.norm.weight"].repeat(300_000)
    safetensors.torch.save_file(tensors, path)
    before = revision(folder)
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 4096 * 2000 + 5000] ^= 1
    path.write_bytes(contents)
    after = revision(folder)
    assert before.split("-")[0] == after.split("-")[0]
    assert before != after


def test_weights_that_are_overwritten_never_answer_under_the_old_revision(folder):
    path = folder / "model.safetensors"
    tensors = safetensors.torch.load(path.read_bytes())
    tensors["lm_head.weight"] *= -1
    with run_server(f"--model={folder}", "--dtype=f32", "--threads=1") as server:
        first = ask(server, REQUEST)
        with path.open("r+b") as file:
            file.write(safetensors.torch.save(tensors, {"format": "pt"}))
        with connect(server) as stub, pytest.raises(grpc.RpcError):
            stub.Answer(yes_no("s"), timeout=2)  # It is bound to the old revision.
        eventually(lambda: "scheduler: using worker" in server.log().partition("has changed")[2])
        second = ask(server, REQUEST)
    assert second["x_revision"] != first["x_revision"]
    assert probabilities(second) != probabilities(first)
