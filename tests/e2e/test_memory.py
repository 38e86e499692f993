"""What a worker keeps in memory."""

import dataclasses
import json
import platform

import pytest
import safetensors.torch

from loadtest import checkpoints
from loadtest.contestants import Canvass, Request
from loadtest.shapes import SHAPES
from tests.support import models
from tests.support.processes import run_worker


def profiled_worker(*flags):
    """A worker's first start on a model takes a profile, whose passes would set the peak."""
    with run_worker(*flags):
        pass
    return run_worker(*flags)


def peak_for_each_stored_byte(stored, folder, *flags):
    """What more layers add to a worker's peak, over what they add to its file."""

    def peak_and_size(layers):
        shape = dataclasses.replace(SHAPES["tiny"], layers=layers, hidden=512, width=2048)
        checkpoints.write_safetensors(shape, checkpoints.random_weights(shape, stored), folder)
        with profiled_worker(f"--model={folder}", *flags) as worker:
            Canvass(worker.address).run(Request([1] * 8, [[2] * 8], cached=False))
            return worker.peak_memory_bytes(), (folder / "model.safetensors").stat().st_size

    (small_peak, small), (large_peak, large) = peak_and_size(2), peak_and_size(34)
    return (large_peak - small_peak) / (large - small)


needs_tuned_kernels = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="only the tuned kernels repack weights"
)


@needs_tuned_kernels
@pytest.mark.parametrize(
    ("stored", "dtype", "growth"), [("bf16", "bf16", 1), ("f32", "f32", 1), ("bf16", "f32", 2)]
)
def test_the_weights_are_not_held_twice(stored, dtype, growth, tmp_path):
    measured = peak_for_each_stored_byte(stored, tmp_path, f"--dtype={dtype}")
    assert measured == pytest.approx(growth, abs=0.3)


@needs_tuned_kernels
@pytest.mark.parametrize("kept", [False, True])
def test_int8_weights_take_half_the_memory_of_bf16(kept, tmp_path):
    flag = f"--weights-dir={tmp_path / 'kept' if kept else 'none'}"
    assert 0.4 < peak_for_each_stored_byte("bf16", tmp_path, "--dtype=int8", flag) <= 0.55


@pytest.mark.parametrize("strategy", ["single_pass", "fork_kv"])
def test_a_hybrid_keeps_no_recurrent_state_for_each_question(strategy, tmp_path):
    # Qwen3.5's heads, whose matrices come to 3 MiB here: 720 MiB for 240 more questions.
    shape = dataclasses.replace(SHAPES["tiny-hybrid"], delta_heads=16, delta_dim=128)
    checkpoints.write_safetensors(shape, checkpoints.random_weights(shape, "f32"), tmp_path)

    def peak(count):
        with profiled_worker(f"--model={tmp_path}", "--dtype=f32", "--cache-size=2GiB") as worker:
            questions = [[i] * 7 for i in range(count)]
            Canvass(worker.address, strategy).run(Request([1] * 512, questions, cached=False))
            return worker.peak_memory_bytes()

    assert peak(256) - peak(16) < 200 << 20


def test_per_layer_embeddings_stay_in_the_file(tmp_path):
    folder = models.make_tiny("gemma4-small", tmp_path)
    config = json.loads((folder / "config.json").read_text())
    tensors = safetensors.torch.load_file(folder / "model.safetensors")

    def peak_and_size(vocabulary):
        config["text_config"] |= dict.fromkeys(
            ["vocab_size", "vocab_size_per_layer_input"], vocabulary
        )
        (folder / "config.json").write_text(json.dumps(config))
        tables = {
            n: t.new_ones(vocabulary, t.shape[1]) for n, t in tensors.items() if "embed_tokens" in n
        }
        safetensors.torch.save_file(tensors | tables, folder / "model.safetensors")
        with profiled_worker(f"--model={folder}", "--dtype=f32") as worker:
            Canvass(worker.address).run(Request([1] * 8, [[2] * 8], cached=False))
            return worker.peak_memory_bytes(), sum(table.nbytes for table in tables.values())

    (small_peak, _), (large_peak, size) = peak_and_size(100), peak_and_size(500_000)
    assert large_peak - small_peak < size / 4
