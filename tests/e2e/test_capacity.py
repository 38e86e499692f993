"""`canvass capacity` and `canvass fetch`, which prepare a deployment."""

import json

import pytest

from tests.support.client import EXAMPLE, assert_fails, canvass
from tests.support.hub import COMMIT, MODEL, Hub
from tests.support.processes import ROOT

PROFILE = ROOT / "tests" / "fixtures" / "profile-v1.json"


def test_the_worker_count_follows_from_the_profile():
    shape = ["--state-tokens=100", "--questions=2", "--question-tokens=20"]
    load = ["--rate=20", "--hit-ratio=0.25", "--utilisation=0.5", "--spare=2"]
    plan = json.loads(canvass("capacity", PROFILE, "--json", *shape, *load).stdout)
    # single_pass: a request, a pass, 2 questions, the tokens, and the pairs that attend.
    new = 1 + 22 + 0.5 + 1.5 * 140 + 0.001 * (100 * 50 + 40 * 110)
    cached = 1 + 22 + 0.5 + 1.5 * 40 + 0.001 * 40 * 110
    assert (plan["new_ms"], plan["cached_ms"]) == pytest.approx((new, cached))
    assert plan["busy_workers"] == pytest.approx(20 * (0.75 * new + 0.25 * cached) / 1000)
    assert plan["workers"] == 9 + 2


def test_a_file_that_is_no_profile_is_named():
    assert_fails(canvass("capacity", EXAMPLE, "--rate=1"), "ticket.json", "format_version")


def test_a_fetched_model_runs_with_no_hub(tiny_model, tmp_path):
    cache = {"HF_HUB_CACHE": str(tmp_path)}
    with Hub(tiny_model).running() as hub:
        online = cache | {"HF_ENDPOINT": hub.endpoint}
        assert canvass("fetch", MODEL, env=online).stdout == f"{MODEL}@{COMMIT}\n"
        assert_fails(canvass("fetch", "acme/absent", env=online), "acme/absent")
    done = canvass("ask", EXAMPLE, "--json", "--model", MODEL, env=cache | {"HF_HUB_OFFLINE": "1"})
    assert json.loads(done.stdout)["x_revision"] == COMMIT
