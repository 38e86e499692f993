"""The steps of `./dev gpu-check`, on the CPU build. CI also runs them all from the bundle."""

import subprocess
import sys
import time
from pathlib import Path

from loadtest.gpu import check, steps
from loadtest.gpu.machine import Machine
from tests.support.processes import ROOT


def test_each_kind_of_model_agrees_with_transformers_and_fills_its_tables(tmp_path):
    command = [sys.executable, "-m", "loadtest.gpu.check", tmp_path, "--without-gpu"]
    done = subprocess.run([*command, "--time-limit=200", "--steps", "dense", "experts"], cwd=ROOT)
    report = (tmp_path / "report.md").read_text()
    assert done.returncode == 0, report + (tmp_path / "log.txt").read_text()
    for request in ("256 new × 6", "256 cached × 6", "2,200 new × 5", "2,200 cached × 5"):
        rows = [line.split(" | ") for line in report.splitlines() if request in line]
        assert len(rows) == 4
        assert all(float(row[1]) > 0 for row in rows)


def test_a_step_that_overruns_keeps_what_it_wrote_and_leaves_no_process(tmp_path):
    def slow(machine):
        child = subprocess.Popen(["sleep", "60"])
        print(child.pid)
        return child.wait() == 0

    assert "time limit" in check.run_step(slow, Machine(False, tmp_path, tmp_path), 2)
    stat = Path("/proc", (tmp_path / "report.md").read_text().strip(), "stat")
    time.sleep(0.5)
    assert not stat.exists() or stat.read_text().split()[2] == "Z"


def test_the_default_steps_fit_in_eight_minutes():
    assert sum(seconds for _, seconds in steps.STEPS.values()) < 8 * 60
