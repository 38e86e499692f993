"""No command writes over an input, or replaces finished work with anything less."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.support import cases
from tests.support.client import EXAMPLE, assert_fails, canvass, eventually
from tests.support.processes import BIN

NO_MODEL = "--model=/no/such/folder"


def write_rows(path, count):
    path.write_text("id,body\n" + "".join(f"t{i},{'Ticket ' * 8}{i}\n" for i in range(count)))
    return path


@pytest.fixture
def batch(server, tmp_path):
    """Gives the arguments of a batch from a file into out.csv."""
    (tmp_path / "q.json").write_text('{"q": {"type": "noul", "instructions": "Late?"}}')
    flags = [f"--questions={tmp_path}/q.json", f"--server={server.address}"]
    return lambda path, *more: ["batch", path, "-o", tmp_path / "out.csv", *flags, *more]


@pytest.mark.parametrize(
    "line",
    [
        "batch - --questions q.json -o data < data",
        "batch data --questions q.json -o link",
        "batch data --questions q.json >> data",
        "batch other --questions q.json --calibration data -o data",
        "batch other --questions q.json --prompt-format data -o ./data",
        "eval other --calibration data --report data",
        "eval data --replies data",
        "calibrate other --replies data -o data",
        "calibrate other --replies new -o ./new",
        "calibrate other --adapter . -o adapter_config.json",
        "profile --chat-template data --svg data",
        "tune other --adapter . -o .",
    ],
)
def test_an_input_is_never_written_over(tmp_path, line):
    for name in ("data", "other", "adapter_config.json"):
        write_rows(tmp_path / name, 3)
    shutil.copy(EXAMPLE, tmp_path / "q.json")
    (tmp_path / "link").symlink_to("data")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = subprocess.run(
        f"{BIN}/canvass {line} {NO_MODEL}", shell=True, cwd=tmp_path, capture_output=True, text=True
    )
    assert_fails(done, "would overwrite")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_tuning_leaves_an_adapter_in_pytorchs_format_alone(tmp_path):
    (tmp_path / "adapter_model.bin").write_text("weights")
    labelled = cases.write(tmp_path / "cases.jsonl", cases.make(10, seed=1))
    assert_fails(canvass("tune", labelled, "-o", tmp_path, NO_MODEL), "already holds an adapter")


def test_a_finished_batch_is_replaced_only_by_a_successful_one(batch, tmp_path):
    records, out = tmp_path / "in.jsonl", tmp_path / "out.csv"
    records.write_text('{"id": "a", "body": "Late."}\n')
    cases.succeed(*batch(records))
    finished = out.read_text()

    assert_fails(canvass(*batch(records, "--state-columns=bdoy")), "is kept as it was")
    assert 'no column ""bdoy""' in (tmp_path / "out.csv.partial").read_text()
    long = batch(write_rows(tmp_path / "in.csv", 5000), "--concurrency=1")
    with subprocess.Popen([BIN / "canvass", *long], stderr=subprocess.PIPE) as process:
        eventually((tmp_path / "out.csv.resume").exists)
        process.send_signal(signal.SIGINT)
    assert out.read_text() == finished

    cases.succeed(*batch(write_rows(tmp_path / "in.csv", 2)))
    assert len(out.read_text().splitlines()) == 3


def test_an_output_keeps_its_permissions_and_stays_a_link(batch, server, tmp_path):
    private = tmp_path / "private"
    private.write_text("old")
    private.chmod(0o600)
    (tmp_path / "out.csv").symlink_to("private")
    labelled = cases.write(tmp_path / "cases.jsonl", cases.make(5, seed=1))
    report = ["eval", labelled, f"--server={server.address}", f"--report={tmp_path}/out.csv"]
    for command, start in ((batch(write_rows(tmp_path / "in.csv", 2)), "id,q"), (report, "<!")):
        cases.succeed(*command)
        assert private.read_text().startswith(start)
        assert (tmp_path / "out.csv").is_symlink()
        assert private.stat().st_mode & 0o777 == 0o600


def test_an_input_that_is_saved_again_in_mid_run_is_an_error(batch, tmp_path):
    path = write_rows(tmp_path / "in.csv", 1500)
    with subprocess.Popen(
        [BIN / "canvass", *batch(path, "--concurrency=4")], stderr=subprocess.PIPE, text=True
    ) as process:
        eventually((tmp_path / "out.csv.resume").exists)
        os.truncate(path, 70_000)
        assert "in.csv changed while it was being read" in process.stderr.read()
    assert process.returncode == 1
    assert not (tmp_path / "out.csv").exists()


def test_refused_cases_fail_the_command_and_replace_no_calibration(server, tmp_path):
    some = cases.make(40, seed=1)
    labelled = cases.write(tmp_path / "cases.jsonl", [*some, some[0] | {"state": "1" * 5000}])
    done = canvass("eval", labelled, "--json", f"--server={server.address}")
    assert done.returncode == 1
    assert "1 of 41 cases were refused" in done.stderr
    assert "line 41: the state is too long" in done.stderr
    assert json.loads(done.stdout)["refused_cases"] == 1

    (tmp_path / "c.json").write_text("finished")
    done = canvass("calibrate", labelled, "-o", tmp_path / "c.json", f"--server={server.address}")
    assert (done.returncode, (tmp_path / "c.json").read_text()) == (1, "finished")
    assert "format_version" in (tmp_path / "c.json.partial").read_text()


@pytest.mark.parametrize("flags", [["--adapter", ""], ["--adapter="], ["--adapter"], ["--model="]])
def test_a_flag_with_no_value_does_not_swallow_the_next(flags):
    done = canvass("ask", EXAMPLE, *flags, "--dtype=f32", "--chat-template=/no/such/file")
    assert done.returncode == 2
    assert f"{flags[0].rstrip('=')}: it needs a value" in done.stderr
