"""Labelled files as people type them. Single labels are tested in tests/cli."""

import json
import math

import pytest

from tests.support import cases
from tests.support.client import assert_fails, canvass

QUESTIONS = {
    "stars": {"type": "score", "instructions": "Stars?", "criteria": ["1", "2", "3", "4", "5"]},
    "team": {"type": "choice", "criteria": {"top_ups": None, "cards": None}},
}


@pytest.fixture
def run(server, tmp_path):
    """Runs a command on a file with this text."""
    (tmp_path / "q.json").write_text(json.dumps(QUESTIONS))

    def with_text(command, text, *flags):
        (tmp_path / "in").write_text(text)
        shared = [f"--questions={tmp_path}/q.json", f"--server={server.address}"]
        return canvass(command, tmp_path / "in", *shared, *flags)

    return with_text


def scores(done, question):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["served"]["questions"][question]


def test_star_ratings_are_not_shifted(run):
    rows = "text,stars\n" + "".join(f"Review {i},{i}\n" for i in range(1, 6))
    answers = [json.loads(line)["answers"] for line in run("batch", rows).stdout.splitlines()]
    likelihood = 1
    for level, answer in enumerate(answers):
        likelihood *= answer["stars"]["probabilities"][str(level)]
    found = scores(run("eval", rows, "--json"), "stars")
    assert found["majority_accuracy"] == pytest.approx(0.2)
    assert math.exp(-5 * found["log_loss"]["value"]) == pytest.approx(likelihood, rel=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "ID,text,Team,team.confidence\n7,Late.,cards,0.9\n",
        '{"ID": "7", "text": "Late.", "Team": "cards"}\n',
        '{"id": "7", "text": "Late.", "labels": {"team": "cards"}}\n',
    ],
)
def test_the_model_never_reads_ids_or_labels(run, text):
    reply, bare = (json.loads(run("batch", rows).stdout) for rows in (text, "text\nLate.\n"))
    assert (reply["id"], reply["answers"]) == ("7", bare["answers"])
    loss = scores(run("eval", text, "--json"), "team")["log_loss"]["value"]
    assert math.exp(-loss) == pytest.approx(bare["answers"]["team"]["probabilities"]["cards"])


def test_one_run_lists_every_problem_and_flags_mend_them(run):
    rows = "text,Queue\na,Top Ups\nb,card\nc,n/a\nd,card\n"
    column = "--label-column=team=queue"
    assert_fails(
        run("eval", rows + "e,cards,extra\n", column),
        "has 4 problems",
        '2 times, on lines 3, 5: question "team" has the unknown label "card"',
        'line 4: question "team" has the unknown label "n/a"',
        "line 6: it has 3 cells",
    )
    maps = ["--map-label=team:Card=cards", "--map-label=N/A="]
    mended = scores(run("eval", rows, "--json", column, *maps), "team")
    clean = "text,team\na,top_ups\nb,cards\nd,cards\n"
    lines = {"mistakes": None}  # They are named by line, and one row is left out.
    assert mended | lines == scores(run("eval", clean, "--json"), "team") | lines
    assert_fails(run("eval", clean, "--state-columns=text,team"), "holds the labels")


def test_tuning_takes_the_same_flags(tmp_path):
    labelled = cases.write(tmp_path / "cases.jsonl", cases.make(10, seed=1))
    maps = ["--map-label=topic:code=x", "--map-label=luck:0=y"]
    done = canvass("tune", labelled, "-o", tmp_path / "adapter", *maps)
    assert_fails(done, 'unknown label "x"', 'unknown label "y"')
