"""What Prometheus reads."""

import re
import shutil
import subprocess

import pytest

from tests.support.client import connect, eventually, http, metric, yes_no
from tests.support.processes import ROOT, run_server, run_worker


@pytest.fixture(scope="module")
def used(tiny_model):
    """A server that has answered one request twice, and those answers."""
    with (
        run_server(f"--model={tiny_model}", "--workers=2", "--dtype=f32") as server,
        connect(server) as stub,
    ):
        eventually(lambda: metric(server, "worker_up") == 2)
        request = yes_no("A parcel is late.", 5, options={"strategy": "STRATEGY_FORK_KV"})
        yield server, [stub.Answer(request), stub.Answer(request)]


def test_the_figures_are_those_of_the_replies(used):
    server, replies = used
    tokens = sum(reply.usage.input_tokens for reply in replies)
    cached = replies[1].trace.cached_tokens
    labels = {"model": "tiny-qwen3", "strategy": "fork_kv"}
    assert metric(server, "requests_total", method="Answer", code="OK") == 2
    assert metric(server, "strategy_choices_total", reason="forced", **labels) == 2
    assert metric(server, "request_duration_seconds_count", questions="5-16", **labels) == 2
    assert metric(server, "request_compute_seconds_sum") == pytest.approx(
        sum(r.trace.compute_ms for r in replies) / 1000
    )
    assert (
        metric(server, "input_tokens_total")
        == metric(server, "worker_cache_query_tokens_total")
        == tokens
    )
    assert (
        metric(server, "cached_tokens_total")
        == metric(server, "worker_cache_hit_tokens_total")
        == cached
    )
    assert (
        metric(server, "worker_batch_tokens_sum") == tokens - cached + 2
    )  # Each warmed up on one.
    # A token takes 3 layers x 2 heads x 32 x (key and value) x 4 bytes.
    assert metric(server, "worker_cache_bytes") == pytest.approx((cached + 2) * 1536, rel=0.01)
    assert metric(server, "queue_tokens") == metric(server, "worker_queue_tokens") == 0
    at_one_question = [
        metric(server, "crossover_questions", worker="worker-0", state="new_32", strategy=s)
        for s in ("fork_kv", "single_pass")
    ]
    assert min(at_one_question) == 1 < max(at_one_question)


def test_the_manual_lists_every_metric_and_no_other(used):
    assert http(f"{used[0].url}/v1/generate", {"prompt": "Hello", "max_new_tokens": 1})[0] == 200
    exported = set(re.findall(r"# TYPE (\w+)", http(f"{used[0].url}/metrics")[2]))
    # These need a question set; test_sets.py and test_probes.py read them.
    exported |= {
        f"canvass_{name}_total" for name in ("decisions", "probe_questions", "probe_tokens")
    }
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    assert exported == set(re.findall(r"^\| `(canvass_\w+)`", manual, re.MULTILINE))


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
def test_promtool_accepts_them(used, tiny_model):
    with run_worker(f"--model={tiny_model}", "--metrics-listen=127.0.0.1:0") as worker:
        for url in (used[0].url, worker.announced("serving metrics on ")):
            text = http(f"{url}/metrics")[2]
            assert "canvass_worker_batch_tokens_bucket" in text
            done = subprocess.run(
                ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
            )
            assert (done.returncode, done.stderr) == (0, "")
