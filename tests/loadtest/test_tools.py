"""The measuring tools: their arithmetic, and that they run. No time is asserted."""

import subprocess
import sys

import pytest

from loadtest import pairs, text_requests
from loadtest.shapes import SHAPES, Shape
from tests.support import cases, models
from tests.support.processes import ROOT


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


@pytest.mark.parametrize("shape", ["tiny", "tiny-hybrid"])
def test_benchmark_smoke(shape):
    if not (ROOT / "build" / "loadtest" / "matmul-limit").exists():
        pytest.skip("the benchmark needs the tuned kernels, which are built on x86-64 only")
    rows = run(
        "bench", f"--shape={shape}", "--no-peer", "--states=64", "--questions=4", "--repeats=1"
    )
    assert [row[:3] for row in rows] == [["64", "new", "4"], ["64", "cached", "4"]]


def test_scaling_smoke():
    models.download(text_requests.TOKENIZER, "tokenizer.json", "tokenizer_config.json")
    rows = run("scaling", "--shape=tiny", "--dtype=f32", "--questions", 3, "--states", 100)
    assert [row[:2] for row in rows] == [["512", "3"], ["100", "1"]]
    assert rows[1][2] == "130"


def test_extraction_smoke(tiny_model):
    flags = [f"--model={tiny_model}", f"--draft-model={tiny_model}", "--dtype=f32", "--threads=1"]
    rows = run("extraction", "--texts=1", "--repeats=1", "--max-new-tokens=30", *flags)
    refused = {row[0]: row[-1] for row in rows if row[0].startswith("Draft model")}
    assert (
        refused["Draft model, masked, 4 a round"] == "0" != refused["Draft model, blind, 4 a round"]
    )


def test_pairs_smoke(tiny_model):
    only = ["--only", "prefix cache", "forced text", "speculation"]
    rows = run("pairs", f"--model={tiny_model}", "--repeats=1", *only)
    assert [sum(bool(cell) for cell in row[1:]) for row in rows] == [1, 2, 3]


def test_a_pair_is_flagged_only_if_it_is_slower_than_its_better_part():
    seconds = {("a",): 2.0, ("b",): 1.0, ("c",): 4.0, ("a", "b"): 1.5, ("a", "c"): 2.1}
    assert pairs.flagged(seconds) == [("a", "b")]


def test_the_benchmarks_with_labels(server, tmp_path):
    for seed, split in enumerate(("train", "test")):
        labelled = cases.make(70, seed, {"topic": cases.QUESTIONS["topic"]}, noise=0)
        cases.write(tmp_path / f"words.{split}.jsonl", labelled)
    flags = [tmp_path, f"--server={server.address}", "--labels=70"]
    [row] = run("answers.labelled", *flags, "--sets=words")
    assert row[0] == "words (70)" and float(row[2].split()[0]) > 0.9 > float(row[1])
    [row] = run("answers.splits", *flags, "--set=words", "--splits=2")
    assert row[:2] == ["2", "0.0%"] and float(row[3].rstrip("%")) > 50
