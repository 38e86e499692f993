"""The measuring tools: their arithmetic, and that they run. No time is asserted."""

import json
import math
import subprocess
import sys

import pytest

from loadtest import scores
from loadtest.processes import ROOT
from loadtest.shapes import SHAPES, Shape
from tests.support.client import ask


def run(module, *arguments):
    command = [sys.executable, "-m", f"loadtest.{module}", *map(str, arguments)]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("|")
    ][2:]


def test_the_limit_counts_only_work_that_is_needed():
    assert SHAPES["qwen3-0.6b"].layer_weights() == 440_401_920
    shape = Shape(layers=2, hidden=1, width=1, heads=1, kv_heads=1, head_dim=1, vocabulary=1)
    # Four tokens in a row: 7 weights and 1 + 2 + 3 + 4 pairs in the first layer; in the last,
    # 2 weights for each, and 5 more and 4 pairs for the one that is read.
    assert shape.operations(2, 1, 2, cached=False) == (2 * 7 * 4 + 4 * 10) + (2 * 13 + 4 * 4)
    assert shape.operations(2, 1, 2, cached=True) == (2 * 7 * 2 + 4 * 7) + (2 * 9 + 4 * 4)


def test_the_limit_of_a_hybrid():
    shape = Shape(4, 1, 1, 1, 1, 1, 1, delta_heads=1, delta_dim=1)
    # Three recurrent layers of 10 weights and no pairs; then as above, with a gate on the query.
    assert shape.operations(2, 1, 2, cached=False) == 3 * 2 * 10 * 4 + (2 * 14 + 4 * 4)


def test_scores():
    rated = [(0.9, "true"), (0.6, "false"), (0.6, "true"), (0.2, "false")]
    answers = [scores.Judged("q", {"true": p, "false": 1 - p}, label) for p, label in rated]
    assert scores.accuracy(answers) == 0.75
    assert scores.log_loss(answers) == pytest.approx(-math.log(0.9 * 0.4 * 0.6 * 0.8) / 4)
    assert scores.auroc(answers) == 0.875
    assert (
        scores.accuracy(scores.base_rates([("a", "x"), ("a", "x"), ("a", "y"), ("b", "y")])) == 0.75
    )


def test_accuracy_table(server, tiny_model, tmp_path):
    request = {"state": "s", "questions": {"q": {"type": "noul", "instructions": "So?"}}}
    p = ask(server, request)["answers"]["q"]["noul"]
    cases = [request | {"labels": {"q": label}} for label in (p > 0.5, p > 0.5, p > 0.5, p < 0.5)]
    path = tmp_path / "toy.test.jsonl"
    path.write_text("".join(json.dumps(case) + "\n" for case in cases))
    [row] = run("accuracy", path, f"--model={tiny_model}", "--dtype=f32")
    assert [row[0], row[1], row[3][:4], row[4]] == ["toy", "4 of 4", "0.75", "0.75"]


@pytest.mark.parametrize("shape", ["tiny", "tiny-hybrid"])
def test_benchmark_smoke(shape):
    if not (ROOT / "build" / "loadtest" / "matmul-limit").exists():
        pytest.skip("the benchmark needs the tuned kernels, which are built on x86-64 only")
    rows = run(
        "bench", f"--shape={shape}", "--no-peer", "--states=64", "--questions=4", "--repeats=1"
    )
    assert [row[:3] for row in rows] == [["64", "new", "4"], ["64", "cached", "4"]]
