"""What a worker keeps in memory."""

import dataclasses
import platform

import pytest

from loadtest import checkpoints
from loadtest.contestants import Canvass, Request
from loadtest.processes import run_worker
from loadtest.shapes import SHAPES


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only the tuned kernels repack weights")
@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_the_weights_are_not_held_twice(dtype, tmp_path):
    def peak_and_size(layers):
        shape = dataclasses.replace(SHAPES["tiny"], layers=layers, hidden=512, width=2048)
        checkpoints.write_safetensors(shape, checkpoints.random_weights(shape, dtype), tmp_path)
        with run_worker(f"--model={tmp_path}", f"--dtype={dtype}") as worker:
            Canvass(worker.address).run(Request([1] * 8, [[2] * 8], cached=False))
            return worker.peak_memory_bytes(), (tmp_path / "model.safetensors").stat().st_size

    (small_peak, small), (large_peak, large) = peak_and_size(2), peak_and_size(20)
    assert (large_peak - small_peak) / (large - small) == pytest.approx(1, abs=0.3)
