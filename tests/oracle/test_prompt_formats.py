"""Prompt formats and the default layout, against `transformers`."""

import json
import re
import shutil

import pytest

from tests.oracle.reference import Reference
from tests.oracle.test_probabilities import REQUEST, largest_error
from tests.support.client import ask, assert_fails, canvass, probabilities
from tests.support.processes import ROOT, run_server

FORMAT = json.loads((ROOT / "scheduler" / "prompt" / "formats" / "3.json").read_text())


def rooms(count):
    criteria = {str(number): f"Room {number}" for number in range(5, 5 + count)}
    return {"type": "choice", "instructions": "Where?", "criteria": criteria}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("first", [False, True])
def test_earlier_formats_stay_as_they_were(first, version, server, tiny_model):
    options = {"prompt_version": version} | ({"layout": "questions_first"} if first else {})
    request = REQUEST | {
        "questions": REQUEST["questions"] | {"room": rooms(9)},
        "x_options": options,
    }
    layout = {"questions_first": True} if first else {}
    expected = Reference(tiny_model).probabilities(request, version=version, **layout)
    assert largest_error(server, expected, request) < 1e-4


@pytest.mark.parametrize(
    ("options", "state", "first"),
    [(7, "Fire", False), (8, "Fire", True), (8, "Fire! " * 20, False)],
    ids=["few options", "many options", "a long state"],
)
def test_the_default_layout_goes_by_one_question_and_the_state(
    options, state, first, server, tiny_model
):
    alone = {"state": state, "questions": {"room": rooms(options)}}
    expected = Reference(tiny_model).probabilities(alone, questions_first=first)
    assert largest_error(server, expected, alone) < 1e-4

    among = alone | {"questions": REQUEST["questions"] | {"other": rooms(12)} | alone["questions"]}
    assert largest_error(server, Reference(tiny_model).probabilities(among), among) < 1e-4
    assert probabilities(ask(server, alone)).items() <= probabilities(ask(server, among)).items()


def shown_examples(server, criteria):
    question = {"type": "choice", "instructions": "Where?", "criteria": criteria}
    request = {"state": "Fire", "questions": {"q": question}}
    request["x_options"] = {"layout": "questions_first"}
    done = canvass(
        "ask", "-", f"--server={server.address}", "--show-prompt", stdin=json.dumps(request)
    )
    return sorted(re.findall(r'^(.*): this falls under "(.*)"$', done.stdout, re.MULTILINE))


@pytest.mark.parametrize(
    ("description", "topics"),
    [
        ("Cards: lost, stolen; limits (daily, weekly).", "Cards|lost|stolen|limits|daily|weekly"),
        ("Over $1,000, after 10:30", "Over $1,000|after 10:30"),
        ("yes, no, maybe", "yes|no|maybe"),
        (None, "a"),
        ("Anything except refunds, returns or exchanges", None),
        ("Payments (not refunds, returns)", None),
        ("NOT: refunds, returns", None),
        ("Alles außer Rechnungen, Mahnungen", None),
        ("Кроме счетов, платежей", None),
        ("However, a sentence that runs on for a good deal longer is prose", None),
        ('{"covers": "fees", "sample": "Why?"}', None),
    ],
)
def test_only_a_plain_list_gives_an_example_for_each_item(description, topics, server):
    expected = [(topic, "a") for topic in (topics or description).split("|")] + [("Bills", "b")]
    assert shown_examples(server, {"a": description, "b": "Bills"}) == sorted(expected * 2)


@pytest.mark.parametrize(("options", "each"), [(50, 4), (51, 2), (101, 1)])
def test_many_options_get_fewer_examples_each(options, each, server):
    criteria = {str(number): "a, b" for number in range(options)}
    assert len(shown_examples(server, criteria)) == options * each


def test_examples_are_read_as_the_manual_says(server, tiny_model):
    question = rooms(6)
    question["criteria"] |= {'"x"': "Halls: east, west (upper)", "y": None, "z": "Not 5, 6 or 7"}
    request = {"state": "Fire", "questions": {"room": question}}
    assert largest_error(server, Reference(tiny_model).probabilities(request), request) < 1e-4


def test_a_choice_whose_examples_would_not_fit_follows_the_state(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "short")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 400}))
    request = {"state": "Fire", "questions": {"room": rooms(20)}}
    expected = Reference(tiny_model).probabilities(request, questions_first=False)
    with run_server(f"--model={folder}", "--dtype=f32", "--threads=1") as server:
        assert largest_error(server, expected, request) < 1e-4
        flags = [f"--server={server.address}", "--show-prompt"]
        assert "best option" in canvass("ask", "-", *flags, stdin=json.dumps(request)).stdout


def test_a_format_from_a_file_and_text_that_spells_a_placeholder(tiny_model, tmp_path):
    noul = FORMAT["state_first"]["noul"] | {"question": ["Frage: {instructions}"], "reply": "Nun:"}
    own = FORMAT | {"state_first": FORMAT["state_first"] | {"noul": noul}}
    (tmp_path / "own.json").write_text(json.dumps(own))
    flags = [f"--model={tiny_model}", f"--prompt-format={tmp_path}/own.json", "--show-prompt"]
    done = canvass("ask", "--state={name}", "--yes-no={outcomes}?", *flags)
    message = 'Text:\n"""\n{name}\n"""\n\nFrage: {outcomes}?'
    assert f"\n{Reference(tiny_model).prompt(message)}Nun:\n" in done.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"array_item": ["{indx}"]}, "array_item must be free of placeholders other than"),
        ({"before_state": ""}, "before_state must be some text"),
        ({"questions_first": {"score": {"labels": []}}}, "questions_first.score: labels"),
        ({"question_first": {}}, "question_first"),
        ({"questions_first": {"choice": {"remainder": []}}}, "remainder"),
        ({"questions_first": {"choice": {"labels": ["A"]}}}, "labels must be"),
    ],
)
def test_a_bad_format_is_refused(change, message, tiny_model, tmp_path):
    (tmp_path / "own.json").write_text(json.dumps(FORMAT | change))
    flags = [f"--model={tiny_model}", f"--prompt-format={tmp_path}/own.json"]
    assert_fails(canvass("serve", "--port=0", *flags), "own.json", message)


def test_a_version_that_does_not_exist(tiny_model):
    flags = [f"--model={tiny_model}", "--prompt-format=9"]
    assert_fails(canvass("serve", "--port=0", *flags), "a version from 1 to 3")
    with run_server(f"--model={tiny_model}") as server:
        request = json.dumps(REQUEST | {"x_options": {"prompt_version": 9}})
        done = canvass("ask", "-", f"--server={server.address}", stdin=request)
    assert_fails(done, "no prompt format of version 9")
