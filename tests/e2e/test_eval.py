"""`canvass eval`, against scikit-learn."""

import collections
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn import metrics

from tests.support import cases
from tests.support.client import assert_fails, canvass, metric
from tests.support.processes import run_server

CASES = cases.make(60, seed=1)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    return cases.write(tmp_path_factory.mktemp("eval") / "cases.jsonl", CASES)


@pytest.fixture(scope="module")
def scored(server, labelled):
    return cases.evaluate(labelled, f"--server={server.address}")["served"]


def ece(confidence, right):
    bins = np.minimum((confidence * 10).astype(int), 9)
    return sum(abs((confidence - right)[bins == b].sum()) for b in range(10)) / len(right)


@pytest.mark.parametrize("question", cases.QUESTIONS)
def test_the_scores_are_scikit_learns(server, labelled, scored, question):
    found = [
        cases.distribution(a[question])
        for a in cases.answers(labelled, f"--server={server.address}")
    ]
    classes = sorted(found[0])
    p = np.array([[answer[name] for name in classes] for answer in found])
    truth = np.array([classes.index(case["labels"][question]) for case in CASES])
    chosen, binary = p.argmax(1), len(classes) == 2
    rates = np.bincount(truth) / len(truth)
    expected = {
        "accuracy": metrics.accuracy_score(truth, chosen),
        "f1": metrics.f1_score(truth, chosen, average="binary" if binary else "macro"),
        "auroc": metrics.roc_auc_score(truth, p[:, 1] if binary else p, multi_class="ovr"),
        "log_loss": metrics.log_loss(truth, p),
        "brier": metrics.brier_score_loss(truth, p),
        "ece": ece(p.max(1), chosen == truth),
    }
    own = scored["questions"][question]
    assert {name: own[name]["value"] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert own["majority_accuracy"] == pytest.approx(rates.max())
    assert own["prior_log_loss"] == pytest.approx(metrics.log_loss(truth, [rates] * len(truth)))
    losses = -np.log(p[np.arange(len(truth)), truth])
    width = own["log_loss"]["high"] - own["log_loss"]["low"]
    assert width == pytest.approx(2 * 1.96 * losses.std() / len(truth) ** 0.5, rel=0.2)
    assert 0.9 < own["outside_labels"] < 1  # A random model has no idea what is wanted.


def test_any_system_one_server_can_be_measured(server, labelled, scored):
    over_http = cases.evaluate(labelled, f"--url={server.url}")["served"]["all"]
    for name in ("accuracy", "log_loss", "brier"):
        assert over_http[name] == pytest.approx(scored["all"][name], abs=1e-5)
    assert_fails(canvass("eval", labelled, f"--url={server.url}/wrong"), "HTTP 404")


def test_a_spreadsheet_with_blanks_and_labels_as_people_write_them(server, tmp_path, scored):
    (tmp_path / "q.json").write_text(json.dumps(cases.QUESTIONS))
    rows = ["id;text;Topic;code;luck"]
    for i, case in enumerate(CASES):
        topic, code, luck = case["labels"].values()
        words = ["No", "FALSE", "0", "Yes", "true", "1"][3 * code + i % 3]
        level = cases.QUESTIONS["luck"]["criteria"][luck] if i % 2 else ""
        rows.append(f"{i};{case['state']};{topic.capitalize()};{words};{level}")
    (tmp_path / "cases.csv").write_text("\r\n".join(rows), encoding="utf-16")
    flags = [f"--questions={tmp_path}/q.json", f"--server={server.address}", "--encoding=utf-16"]
    found = cases.evaluate(tmp_path / "cases.csv", *flags)["served"]["questions"]
    for name in ("topic", "code"):
        assert found[name]["log_loss"] == pytest.approx(
            scored["questions"][name]["log_loss"], abs=1e-5
        )
    assert found["luck"]["answers"] == 30


def test_the_report_has_plots_and_shows_states_as_text(server, tmp_path):
    hostile = [case | {"state": "<script>alert(1)</script>"} for case in CASES[:9]]
    flags = [f"--server={server.address}", f"--report={tmp_path}/report.html"]
    cases.succeed("eval", cases.write(tmp_path / "cases.jsonl", hostile), *flags)
    tags, texts, parser = collections.Counter(), [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.update([tag])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text())
    assert (tags["svg"], tags["polyline"], tags["script"]) == (2, 2, 0)
    assert "<script>alert(1)</script>" in "".join(texts)


def test_kept_replies_are_not_asked_for_again_even_after_a_torn_write(server, labelled, tmp_path):
    kept = tmp_path / "replies"
    flags = [labelled, "--limit=10", f"--server={server.address}", f"--replies={kept}"]
    first = cases.evaluate(*flags)
    kept.write_bytes(kept.read_bytes()[:-5])
    before = metric(server, "questions_total")
    assert cases.evaluate(*flags)["served"]["all"]["brier"] == pytest.approx(
        first["served"]["all"]["brier"]
    )
    assert metric(server, "questions_total") - before == len(cases.QUESTIONS)
    kept.write_text("Something else")
    assert_fails(canvass("eval", *flags), "not a file of replies")


def test_kept_replies_are_not_scored_once_another_model_is_behind_the_url(
    tiny_model, labelled, tmp_path
):
    model = [f"--model={tiny_model}", "--dtype=f32", "--threads=1"]
    with run_server(*model) as first:
        flags = [labelled, "--limit=10", f"--url={first.url}", f"--replies={tmp_path}/replies"]
        assert cases.evaluate(*flags) == cases.evaluate(*flags)
        assert metric(first, "requests_total", code="OK") == 10 + 3
        port = first.url.rpartition(":")[2]
    with run_server(*model, "--prompt-format=1", f"--http-port={port}"):
        assert_fails(canvass("eval", *flags), "its model has changed")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (
            {"topic": "sport"},
            'line 2: question "topic" has the unknown label "sport"; it takes "licence"',
        ),
        ({"luck": 3}, 'unknown label "3"; it takes "0", "1", "2"'),
        ({"colour": True}, 'a label for "colour", which is not one of its questions'),
    ],
)
def test_a_bad_label_is_named_before_any_model_is_loaded(labels, message, tmp_path):
    path = cases.write(tmp_path / "cases.jsonl", [CASES[0], CASES[1] | {"labels": labels}])
    assert_fails(canvass("eval", path, "--model=/nowhere"), message)


def test_a_single_class_has_no_auroc_and_says_so(server, tmp_path):
    path = cases.write(tmp_path / "c.jsonl", [c | {"labels": {"code": False}} for c in CASES[:5]])
    assert (
        "code has labels of a single class"
        in cases.succeed("eval", path, f"--server={server.address}").stdout
    )
