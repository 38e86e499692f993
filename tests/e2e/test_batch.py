"""`canvass batch`. How files are parsed is tested in tests/cli."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.support.client import (
    EXAMPLE,
    ask,
    assert_fails,
    canvass,
    eventually,
    frozen,
    metric,
    probabilities,
)
from tests.support.processes import BIN, ROOT, memory_bytes, run_server

QUESTIONS = json.loads(EXAMPLE.read_text())["questions"]
TICKETS = ROOT / "examples" / "tickets.csv"


def read_csv(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_rows(path, count, text="Ticket"):
    path.write_text("id,body\n" + "".join(f"t{i},{text} {i}\n" for i in range(count)))
    return path


def test_csv_in_csv_out_with_a_model_of_its_own(server, tiny_model, tmp_path):
    flags = [
        "--state-columns",
        "subject,body",
        "--id-column",
        "id",
        "--model",
        tiny_model,
        "--dtype=f32",
    ]
    done = canvass("batch", TICKETS, "--questions", EXAMPLE, "-o", tmp_path / "out.csv", *flags)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    for ticket, row in zip(read_csv(TICKETS), read_csv(tmp_path / "out.csv"), strict=True):
        state = {name: ticket[name] for name in ("subject", "body")}
        expected = ask(server, {"state": state, "questions": QUESTIONS})["answers"]
        assert (row["id"], row["team"], row["error"]) == (
            ticket["id"],
            expected["team"]["choice"],
            "",
        )
        assert float(row["refund"]) == pytest.approx(expected["refund"]["noul"], abs=1e-4)
        assert float(row["anger"]) == pytest.approx(expected["anger"]["score"], abs=1e-4)
        assert float(row["team.p.billing"]) == pytest.approx(
            expected["team"]["probabilities"]["billing"], abs=1e-4
        )


def test_requests_from_a_pipe_with_bad_lines_among_them(server):
    requests = [
        {"id": i, "state": f"Ticket {i}", "questions": {"q": question}}
        for i, question in enumerate(QUESTIONS.values())
    ]
    lines = [json.dumps(request) for request in requests]
    lines[1:1] = ["{oops", json.dumps(requests[0] | {"id": "long", "state": "1" * 5000})]
    done = canvass("batch", "-", "--server", server.address, stdin="\n".join(lines))
    first, broken, long, *rest = map(json.loads, done.stdout.splitlines())
    for request, reply in zip(requests, [first, *rest], strict=True):
        assert reply["id"] == request["id"]
        assert probabilities(reply) == pytest.approx(probabilities(ask(server, request)), abs=1e-4)
    assert (broken["line"], long["id"]) == (2, "long")
    assert "line 2: not valid JSON" in done.stderr
    assert "line 3: the state is too long" in done.stderr
    assert "2 of 6 rows failed" in done.stderr
    assert done.returncode == 1


def test_no_cell_runs_as_a_formula_and_accents_survive(server, tmp_path):
    (tmp_path / "in.csv").write_text("id,body\n=1+1,café\n")
    (tmp_path / "q.json").write_text(
        json.dumps({"@q": {"type": "choice", "criteria": {"+só": None}}})
    )
    canvass(
        "batch",
        tmp_path / "in.csv",
        "--questions",
        tmp_path / "q.json",
        "-o",
        tmp_path / "out.csv",
        "--server",
        server.address,
    )
    [row] = read_csv(tmp_path / "out.csv")
    assert (row["id"], row["'@q"]) == ("'=1+1", "'+só")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")


class Interrupted:
    """A batch that was stopped part of the way."""

    def __init__(self, server, folder, how):
        self.input, self.output = write_rows(folder / "in.csv", 1500), folder / "out.csv"
        self.partial = folder / "out.csv.partial"
        self.questions = shutil.copy(EXAMPLE, folder)
        self.command = [
            "batch",
            self.input,
            "--questions",
            self.questions,
            "-o",
            self.output,
            "--server",
            server.address,
        ]
        with subprocess.Popen(
            [BIN / "canvass", *self.command, "--concurrency=1"], stderr=subprocess.PIPE
        ) as process:
            note = folder / "out.csv.resume"
            eventually(lambda: note.exists() and json.loads(note.read_text())["rows"] > 0)
            assert_fails(canvass(*self.command), "another batch is writing")
            process.send_signal(how)
        self.saved_rows = json.loads(note.read_text())["rows"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_it_resumes_without_asking_again(server, tmp_path, how):
    batch = Interrupted(server, tmp_path, how)
    with open(batch.partial, "a") as file:
        file.write("t9999,0.5")  # As a machine that stops can leave it.
    eventually(lambda: metric(server, "queue_requests") == 0)
    before = metric(server, "requests_total", method="Answer", code="OK")
    done = canvass(*batch.command)
    assert f"resuming after {batch.saved_rows} rows" in done.stderr
    assert (
        metric(server, "requests_total", method="Answer", code="OK") - before
        == 1500 - batch.saved_rows
    )
    assert [row["id"] for row in read_csv(batch.output)] == [f"t{i}" for i in range(1500)]


def test_a_note_of_version_1_resumes_in_its_own_prompt_format_only(server, tiny_model, tmp_path):
    flags = [f"--model={tiny_model}", "--dtype=f32", "--threads=1", "--prompt-format=1"]
    with run_server(*flags) as earlier:
        batch = Interrupted(earlier, tmp_path, signal.SIGINT)
        path = tmp_path / "out.csv.resume"
        note = json.loads(path.read_text()) | {"format_version": 1}
        for added in ("prompt format", "label columns", "quoting"):
            del note["sources"][added]
        note["sources"]["model"] = re.sub(r"-[0-9a-f]+ f32", " f32", note["sources"]["model"])
        path.write_text(json.dumps(note))
        unfinished = batch.partial.rename(batch.output).read_bytes()
        # The earlier release guessed the encoding, which may now have to be named.
        done = canvass(*batch.command, "--encoding=windows-1252")
        assert f"resuming after {batch.saved_rows} rows" in done.stderr
        assert [row["id"] for row in read_csv(batch.output)] == [f"t{i}" for i in range(1500)]
    path.write_text(json.dumps(note))
    batch.output.write_bytes(unfinished)
    assert "starting again" in canvass(*batch.command[:-1], server.address).stderr


@pytest.mark.parametrize(
    "change",
    ["the input changed", "the questions changed", "the model changed", "was edited"],
)
def test_it_starts_again_after_a_change_and_keeps_the_old_rows(
    server, tiny_model, tmp_path, change
):
    batch = Interrupted(server, tmp_path, signal.SIGTERM)
    if "input" in change:
        write_rows(batch.input, 3)
    elif "questions" in change:
        (tmp_path / EXAMPLE.name).write_text(json.dumps({"refund": QUESTIONS["refund"]}))
    elif "model" in change:
        batch.command[-2:] = ["--model", tiny_model, "--dtype=bf16"]
    else:
        batch.partial.write_text(batch.partial.read_text().replace("t0,", "x0,"))
    old = batch.partial.read_text()
    with subprocess.Popen(
        [BIN / "canvass", *batch.command], stderr=subprocess.PIPE, text=True
    ) as process:
        assert any("starting again" in line and change in line for line in process.stderr)
        process.terminate()
    assert (tmp_path / "out.csv.old").read_text() == old


def test_it_rides_out_overload_and_a_dead_worker(tiny_model, tmp_path):
    flags = ["--max-queued-requests=8", "--max-queue-wait=0", "--threads=1"]
    with run_server(f"--model={tiny_model}", *flags) as server:
        command = [
            "batch",
            write_rows(tmp_path / "in.csv", 200),
            "--questions",
            EXAMPLE,
            "--server",
            server.address,
        ]
        [worker] = server.children("worker")
        with (
            frozen(worker),
            subprocess.Popen([BIN / "canvass", *command], stdout=subprocess.PIPE) as process,
        ):
            eventually(lambda: metric(server, "refusals_total") > 0)
            assert metric(server, "queue_requests") == 4  # The other half is for live traffic.
            os.kill(worker, signal.SIGKILL)
            ids = [json.loads(line)["id"] for line in process.stdout]
        assert (process.returncode, ids) == (0, [f"t{i}" for i in range(200)])


def test_memory_does_not_grow_with_the_file(server, tmp_path):
    def peak(rows):
        path = write_rows(tmp_path / "in.csv", rows, "word " * 50)
        command = [
            BIN / "canvass",
            "batch",
            path,
            "--questions",
            EXAMPLE,
            "--server",
            server.address,
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            for _ in range(100):
                process.stdout.readline()
            used = memory_bytes(process.pid, "VmHWM")
            process.terminate()
            process.stdout.read()
        return used

    assert peak(400_000) - peak(1000) < 20 << 20  # The file has 100 MB.


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "CSV needs --questions"),
        (["--questions", EXAMPLE, "--state-columns=text"], 'no column "text"; line 1 has "id"'),
        (["--questions", EXAMPLE, "--encoding=klingon"], 'the encoding "klingon" is not known'),
        (["--questions", TICKETS], "tickets.csv: not valid JSON"),
    ],
)
def test_a_mistake_is_named_before_any_model_is_loaded(flags, message):
    assert_fails(canvass("batch", TICKETS, *flags, "--model=/no/such/folder"), message)
