"""The benchmark of `./dev gpu-check`, on the CPU."""

from loadtest import gpu_check
from tests.support.processes import ROOT


def test_the_benchmark_agrees_with_transformers_and_fills_its_table():
    lines, agrees = gpu_check.benchmark(ROOT / "build", gpu_check.GPU_SHAPES["tiny"], "cpu", 1)
    assert agrees, lines
    rows = [line.strip("| ").split(" | ") for line in lines[-2:]]
    assert [row[0] for row in rows] == ["256 tokens, 6 questions", "300 tokens, 12 questions"]
    assert all(float(cell) > 0 for row in rows for cell in row[1:5])
