"""The Python client, against real servers."""

import asyncio
import io
import json
import os
import socket
import subprocess
import sys

import pandas
import pytest

import canvass
from tests.support import client as command_line
from tests.support.processes import BIN, ROOT, run_server

REQUEST = json.loads(command_line.EXAMPLE.read_text())
QUESTIONS = {
    "refund": canvass.yes_no("Is the customer asking for a refund?"),
    "team": canvass.choice("Which team?", {"billing": "Charges", "shipping": None}),
    "anger": canvass.score("How angry?", ["calm", "furious"]),
}


def test_both_clients_give_what_the_command_line_does(server):
    expected = command_line.ask(server, REQUEST)["answers"]
    reply = canvass.Client(server.url).ask(REQUEST["state"], REQUEST["questions"])
    assert (
        reply["refund"].value == reply["refund"].probabilities["yes"] == expected["refund"]["noul"]
    )
    assert reply["team"].value == expected["team"]["choice"]
    assert reply["anger"].probabilities == expected["anger"]["probabilities"]

    async def ask():
        async with canvass.AsyncClient(server.url) as client:
            return await asyncio.gather(
                client.ask(REQUEST["state"], REQUEST["questions"]),
                client.ask_many(["x " * 9000, REQUEST["state"]], REQUEST["questions"]),
            )

    one, [refused, other] = asyncio.run(ask())
    assert one.answers == other.answers == reply.answers
    assert "too long" in str(refused)


def test_an_error_names_its_cause_and_only_a_transient_one_is_retried(server):
    client = canvass.Client(server.url, patience=1000)
    for questions, status, message in [
        ({"q": {"type": "score", "criteria": []}}, 422, "it has 0 levels"),
        ("triage", 400, 'no question set "triage"'),
    ]:
        with pytest.raises(canvass.CanvassError, match=message) as raised:
            client.ask("x", questions)
        assert raised.value.status == status
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        absent = canvass.Client(f"http://127.0.0.1:{unused.getsockname()[1]}", patience=0.3)
        with pytest.raises(canvass.CanvassError, match="ConnectError") as raised:
            absent.ask("x", QUESTIONS)
    assert raised.value.transient


def test_a_frame_gets_the_columns_and_numbers_of_a_batch(server, tmp_path):
    path, output = ROOT / "examples" / "tickets.csv", tmp_path / "out.csv"
    flags = ["--questions", command_line.EXAMPLE, "--state-columns=subject,body", "-o", output]
    assert command_line.canvass("batch", path, *flags, "--server", server.address).returncode == 0
    expected = pandas.read_csv(output).drop(columns=["id", "error"])
    frame = pandas.read_csv(path).set_axis([7, 7, 3, 1])
    labelled = canvass.Client(server.url).label(frame, REQUEST["questions"], ["subject", "body"])
    assert list(labelled.columns) == [*frame.columns, *expected.columns, "error"]
    pandas.testing.assert_frame_equal(labelled[frame.columns], frame)
    ours = labelled[expected.columns].reset_index(drop=True)
    pandas.testing.assert_frame_equal(ours, expected, atol=1e-4, check_dtype=False)


def test_odd_rows_are_answered_or_reported_and_no_column_is_overwritten(server):
    client = canvass.Client(server.url)
    frame = pandas.read_csv(io.StringIO(f"text,n\nfine,1\n,2\n{'x ' * 9000},3\n"))
    labelled = client.label(frame, QUESTIONS, "text", progress=False)
    assert labelled["team"].notna().tolist() == [True, True, False]
    assert "too long" in labelled["error"][2]
    assert client.label(frame[:0], QUESTIONS, progress=False).empty
    with pytest.raises(ValueError, match="overwrite the columns \\['team'\\]"):
        client.label(frame.assign(team="billing"), QUESTIONS)
    with pytest.raises(canvass.CanvassError, match="needs at least one option"):
        client.label(frame, {"q": canvass.choice("Which?", [])}, progress=False)


def test_no_row_is_lost_to_overload(tiny_model):
    flags = ["--threads=1", "--max-queued-requests=2", "--max-queue-wait=0", "--http-port=0"]
    frame = pandas.DataFrame({"text": [f"Ticket {i} is late." for i in range(300)]})
    with run_server(f"--model={tiny_model}", *flags) as server:
        labelled = canvass.Client(server.url).label(frame, QUESTIONS, progress=False)
        assert "code=RESOURCE_EXHAUSTED" in server.log()
        last = canvass.Client(server.url).ask(frame["text"][299], QUESTIONS)
    assert labelled["error"].isna().all()
    assert labelled["refund"][299] == last["refund"].value


def test_a_local_server_lasts_for_its_block_and_shows_a_set_s_verdicts(
    tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    cases, fit = tmp_path / "cases.jsonl", tmp_path / "fit.json"
    rows = [
        {"state": f"{team} {i}", "questions": {"team": QUESTIONS["team"]}, "labels": {"team": team}}
        for i, team in enumerate(["billing", "shipping"] * 30)
    ]
    cases.write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = [f"--model={tiny_model}", "--name=triage", "--max-error=0.2", "-o", fit]
    assert command_line.canvass("calibrate", cases, *flags).returncode == 0
    with canvass.serve(tiny_model, f"--calibration={fit}") as client:
        answer = client.ask("", "triage")["team"]
        assert (answer.abstain, answer.reason) == (True, "unfamiliar")
        assert "team.abstain" in client.label(pandas.DataFrame({"text": ["billing 1"]}), "triage")
    with pytest.raises(canvass.CanvassError, match="ConnectError"):
        canvass.Client(client.url, patience=0).ask("x", QUESTIONS)
    with pytest.raises(canvass.CanvassError, match="config.json"), canvass.serve(tmp_path):
        pass


def test_it_installs_from_a_git_url_and_runs_the_example(server, tmp_path):
    url = f"git+file://{ROOT}#subdirectory=python"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", tmp_path, url], check=True
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path), "CANVASS_URL": server.url}
    example = [sys.executable, "examples/clients/python/label_frame.py"]
    assert "T-1004" in subprocess.check_output(example, cwd=ROOT, env=env, text=True)
