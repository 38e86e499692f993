"""The load scenarios and their report. No test here asserts a speed."""

import re
import sys

from loadtest.scenario_report import BOTTOM, LEFT, RIGHT, TOP, Step, Sweep, render
from loadtest.scenarios import SCENARIOS
from tests.deploy.programs import attempt
from tests.support.client import metric

BRIEF = [sys.executable, "-m", "loadtest.scenarios", "--seconds=0.3", "--requests=1", "--steps=2"]


def test_each_scenario_is_swept_or_says_why_not(server, tmp_path):
    before = metric(server, "questions_total")
    done = attempt(*BRIEF, f"--server={server.address}", "-o", tmp_path / "report.html")
    assert done.returncode == 0, done.stderr
    parts = (tmp_path / "report.html").read_text().split("<section>")[1:]
    sections = dict(zip(SCENARIOS, parts, strict=True))
    for name in ("triage", "routing"):
        assert sections[name].count("<polyline") == 3
    for name in ("checklist", "transcript"):  # The tiny model's context is too short.
        assert re.search("Not run:.*tokens", sections[name])
    assert metric(server, "questions_total") > before


def test_points_lie_where_their_figures_say():
    def step(rate, ms):
        return Step(rate, rate, 10, 0, 0, dict.fromkeys(("p50", "p90", "p99"), ms))

    steps = [step(5, 10), step(10, 100), Step(20, 0, 10, 10, 0, {})]
    page = render("<b>", [Sweep("a", "", [], alone_ms=10, steps=steps)])
    assert f'points="{(LEFT + RIGHT) / 2},{BOTTOM:.1f} {RIGHT:.1f},{(TOP + BOTTOM) / 2}"' in page
    assert page.count("<tr>") == 4
    assert "<b>" not in page
