"""int8 weights are kept for the next start, and never at the cost of a right answer."""

import platform
import shutil

import pytest
import safetensors.torch

from loadtest.contestants import Canvass, Request
from tests.support.processes import run_worker

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 needs x86-64")


def start(model, folder, *flags):
    """Its logits, and what it says it did with the weights."""
    flags = [f"--model={model}", "--dtype=int8", f"--weights-dir={folder}", *flags]
    with run_worker(*flags) as worker:
        [logits] = Canvass(worker.address).run(Request([1, 2, 3], [[4, 5]], cached=False))
        lines = [line for line in worker.log().splitlines() if "converted weights" in line]
        return list(logits), "".join(lines)


@pytest.fixture(scope="module")
def expected(tiny_model):
    logits, said = start(tiny_model, "none")
    assert said == ""
    return logits


def test_the_second_start_reads_them(tiny_model, tmp_path, expected):
    for verb in ["stored ", "read "]:
        logits, said = start(tiny_model, tmp_path)
        assert logits == expected and verb in said
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: b"\2" + data[1:],
        lambda data: data[:100] + bytes([data[100] ^ 1]) + data[101:],
    ],
    ids=["empty", "cut short", "another format", "one bit"],
)
def test_a_damaged_file_is_replaced(damage, tiny_model, tmp_path, expected):
    start(tiny_model, tmp_path)
    [path] = tmp_path.iterdir()
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert start(tiny_model, tmp_path)[0] == expected
    assert path.read_bytes() == whole


def test_a_changed_model_is_converted_again(tiny_model, tmp_path, expected):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    start(model, tmp_path / "kept")
    tensors = safetensors.torch.load_file(tiny_model / "model.safetensors")
    tensors["model.layers.0.mlp.down_proj.weight"][1:-1] *= -1
    safetensors.torch.save_file(tensors, model / "model.safetensors")
    assert expected != start(model, tmp_path / "kept")[0] == start(model, "none")[0]
    assert len(list((tmp_path / "kept").iterdir())) == 1


def test_each_rank_keeps_its_own_share(tiny_model, tmp_path):
    flags = ["--tensor-parallel=2", "--threads=2"]
    first, second = (start(tiny_model, tmp_path, *flags) for _ in "ab")
    assert first[0] == second[0] and "stored " not in second[1]
    assert len(list(tmp_path.iterdir())) == 2


def test_a_folder_that_cannot_be_written_only_costs_time(tiny_model, tmp_path, expected):
    (tmp_path / "file").touch()
    logits, said = start(tiny_model, tmp_path / "file" / "weights")
    assert logits == expected and "not storing" in said and "--weights-dir" in said
