"""`canvass ask`."""

import json
import socket

import pytest

from tests.support.client import EXAMPLE, ask, assert_fails, canvass, probabilities

YES_NO = {"type": "noul", "instructions": "Is it so?"}


def test_by_itself_it_prints_a_table_and_leaves_nothing_behind(
    server, tiny_model, tmp_path_factory
):
    scratch = tmp_path_factory.mktemp("t")
    done = canvass(
        "ask", EXAMPLE, "--model", tiny_model, "--dtype=f32", env={"TMPDIR": str(scratch)}
    )
    assert done.returncode == 0, done.stderr
    expected = ask(server, json.loads(EXAMPLE.read_text()))["answers"]["team"]
    assert f"team: Which team should handle this ticket? → {expected['choice']} " in done.stdout
    [row] = [
        line for line in done.stdout.splitlines() if line.startswith(f"  {expected['choice']}")
    ]
    p = expected["probabilities"][expected["choice"]]
    assert float(row.split()[-1].rstrip("%")) == pytest.approx(100 * p, abs=0.06)
    assert row.count("█") == pytest.approx(24 * p, abs=1)
    assert not list(scratch.iterdir())


def test_the_file_can_name_the_model_and_the_flag_wins(tiny_model):
    for named, flags in ((tiny_model, []), ("/no/such/folder", ["--model", tiny_model])):
        request = {"model": str(named), "state": "s", "questions": {"q": YES_NO}}
        done = canvass("ask", "-", "--json", *flags, stdin=json.dumps(request))
        assert json.loads(done.stdout)["model"] == tiny_model.name


def test_flags_make_the_same_request_as_json(server):
    flags = ["--choice", "Is x=y?=a, b", "--yes-no", "Is it so?", "--score", "How?=low,high"]
    done = canvass(
        "ask", "--state=Hi", *flags, "--yes-no=Or?", "--json", "--server", server.address
    )
    questions = {
        "q1": {"type": "choice", "instructions": "Is x=y?", "criteria": {"a": None, "b": None}},
        "q2": YES_NO,
        "q3": {"type": "score", "instructions": "How?", "criteria": ["low", "high"]},
        "q4": {"type": "noul", "instructions": "Or?"},
    }
    expected = probabilities(ask(server, {"state": "Hi", "questions": questions}))
    assert probabilities(json.loads(done.stdout)) == pytest.approx(expected, abs=1e-4)


def test_json_output_is_a_system_one_response(server):
    questions = {
        "z": {"type": "score", "criteria": ["low", {"level": "high"}]},
        "a": {"type": "choice", "criteria": {"y": None, "x": None}},
        "m": YES_NO,
    }
    request = {"model": "jev-latest", "state": [], "questions": questions, "id": 1, "labels": {}}
    reply = ask(server, request | {"x_options": {"strategy": "fork_kv", "consistency": "exact"}})
    assert [(name, list(answer)) for name, answer in reply["answers"].items()] == [
        ("z", ["type", "score", "confidence", "legend", "probabilities"]),
        ("a", ["type", "choice", "confidence", "probabilities"]),
        ("m", ["type", "noul"]),
    ]
    assert reply["answers"]["z"]["legend"] == {"0": "low", "1": {"level": "high"}}
    assert reply["usage"]["output_tokens"] == 0
    assert reply["x_trace"]["strategy"] == "fork_kv"


def test_a_file_saved_on_windows(server, tmp_path):
    text, path = EXAMPLE.read_text(), tmp_path / "request.json"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    done = canvass("ask", path, "--json", "--server", server.address)
    expected = probabilities(ask(server, json.loads(text)))
    assert probabilities(json.loads(done.stdout)) == pytest.approx(expected, abs=1e-4)

    path.write_text(text, encoding="utf-16")
    assert_fails(canvass("ask", path, "--server", server.address), "request.json is not UTF-8")


def with_question(question):
    return f'{{"state": "s", "questions": {{"q": {question}}}}}'


BAD_FILES = {
    "not valid JSON: parse error at line 2": '{\n"state": }',
    "a request is an object": "[]",
    "has no questions": '{"state": "s", "questions": {}}',
    "has no state": json.dumps({"state": None, "questions": {"q": YES_NO}}),
    "state must be a string, object or array, not a JSON number": '{"state": 1}',
    'unknown field "question"': '{"state": "s", "question": {}}',
    'field "state" is repeated': '{"state": "s", "state": "t"}',
    'question id "q" is repeated': with_question(
        f'{json.dumps(YES_NO)}, "q": {json.dumps(YES_NO)}'
    ),
    'option "a" is repeated': with_question(
        '{"type": "choice", "criteria": {"a": null, "a": "x"}}'
    ),
    "criteria must be an object of option names": with_question(
        '{"type": "choice", "criteria": ["a"]}'
    ),
    "level 1 has no description": with_question('{"type": "score", "criteria": ["a", null]}'),
    'type must be "noul", "choice", "score" or "multi", not "bool"': with_question(
        '{"type": "bool"}'
    ),
    'takes "true" and "false", not "yes"': with_question(
        '{"type": "noul", "criteria": {"yes": "y"}}'
    ),
    "strategy must be auto": '{"x_options": {"strategy": "fast"}}',
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_refused_before_any_model_is_loaded(message):
    assert_fails(canvass("ask", "-", "--model=/no/such/folder", stdin=BAD_FILES[message]), message)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give a request file"),
        (["missing.json"], "cannot open missing.json"),
        (["--state=s"], "has no questions"),
        (["--state=s", "--choice=Which?"], "--choice takes QUESTION=a,b,c"),
        (["--state=s", "--choice=Which?=a,,b"], "empty item"),
        (["--state=\udcff", "--yes-no=So?"], "--state is not valid UTF-8"),
    ],
)
def test_bad_flags(flags, message):
    assert_fails(canvass("ask", *flags, "--model=/no/such/folder"), message)


def test_a_model_flag_that_a_server_would_ignore_is_refused(server):
    done = canvass("ask", EXAMPLE, "--server", server.address, "--dtype=bf16")
    assert done.returncode == 2
    assert "--dtype" in done.stderr


def test_a_server_that_is_not_there():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert_fails(canvass("ask", EXAMPLE, "--server", address), f"no answer from {address}")
