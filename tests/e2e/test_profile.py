"""`canvass profile`, and the profiles that workers keep."""

import json
from xml.etree import ElementTree

import pytest

from tests.support.client import assert_fails, canvass, connect, eventually, yes_no
from tests.support.processes import protocol, run_server, run_worker

pb, _ = protocol("canvass/v1/canvass")


@pytest.fixture
def flags(tiny_model, tmp_path):
    return [f"--model={tiny_model}", "--threads=1", f"--profile-dir={tmp_path / 'profiles'}"]


def test_it_prints_draws_and_stores_and_a_worker_then_uses_it(flags, tmp_path):
    done = canvass("profile", *flags, "--seconds=2", "--svg", tmp_path / "plot.svg")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("    1 to ") == 4
    lines = ElementTree.parse(tmp_path / "plot.svg").findall(".//{*}polyline")
    assert len(lines) == 4 * 2

    [path] = (tmp_path / "profiles").iterdir()
    stored = json.loads(path.read_text())
    assert (stored["format_version"], stored["kind"], stored["model"]) == (2, "full", "tiny-qwen3")
    for dimension in ("state_tokens", "cached_tokens", "questions", "question_tokens"):
        assert len({timing[dimension] for timing in stored["timings"]}) >= 3

    with run_server(*flags) as server:
        assert "timing the strategies" not in server.log()
        served = canvass("profile", "--json", "--svg", "", "--server", server.address)
        assert json.loads(served.stdout) == stored


def test_the_stored_costs_decide_until_live_timings_correct_them(flags, tmp_path):
    with run_worker(*flags):
        [path] = (tmp_path / "profiles").iterdir()
    profile = json.loads(path.read_text())
    assert profile["kind"] == "short"
    for slow, chosen in enumerate([pb.STRATEGY_FORK_KV, pb.STRATEGY_SINGLE_PASS]):
        for i, strategy in enumerate(profile["strategies"]):
            strategy["ms_per"] = dict.fromkeys(strategy["ms_per"], 0) | {
                "pass": 1e5 if i == slow else 1e4
            }
        path.write_text(json.dumps(profile))
        with run_server(*flags) as server, connect(server) as stub:
            traces = [stub.Answer(yes_no(f"Ticket {i}")).trace for i in range(20)]
        assert {trace.strategy for trace in traces} == {chosen}
        for first, last in zip(traces[0].candidates, traces[-1].candidates, strict=True):
            assert last.predicted_ms < first.predicted_ms / 10


def test_version_1_is_fitted_again_and_a_profile_that_traffic_refutes_is_replaced(flags, tmp_path):
    with run_worker(*flags):
        [path] = (tmp_path / "profiles").iterdir()
    old = json.loads(path.read_text()) | {"format_version": 1}
    for strategy in old["strategies"]:
        del strategy["family"], strategy["error"]
    old["strategies"][1]["ms_per"]["state_token"] = 18
    for timing in old["timings"]:
        timing["ms"] *= 1e5
    path.write_text(json.dumps(old))
    with run_server(*flags) as server, connect(server) as stub:
        served = canvass("profile", "--json", "--svg", "", "--server", server.address)
        first, second = json.loads(served.stdout)["strategies"]
        assert first["ms_per"] == second["ms_per"]
        assert json.loads(path.read_text()) == old
        predicted_ms = stub.Answer(yes_no("Ticket")).trace.predicted_ms
        for i in range(200):
            stub.Answer(yes_no(f"Ticket {i}"))
        eventually(lambda: f"replaced {path}" in server.log())
    with run_server(*flags) as server, connect(server) as stub:
        assert stub.Answer(yes_no("Ticket")).trace.predicted_ms < predicted_ms / 100


@pytest.mark.parametrize("contents", ['{"format_version": 99}', '{"format_version": 1, "mod'])
def test_a_file_that_cannot_be_read_is_left_alone(flags, tmp_path, contents):
    with run_worker(*flags):
        [path] = (tmp_path / "profiles").iterdir()
    path.write_text(contents)
    with run_worker(*flags) as worker:
        assert f"not using the stored profile: {path}" in worker.log()
    assert path.read_text() == contents


def test_a_folder_that_cannot_be_written_stops_only_the_command(flags, tmp_path):
    (tmp_path / "profiles").write_text("a file")
    assert_fails(canvass("profile", *flags), "cannot create")
    with run_worker(*flags) as worker:
        assert worker.address
