"""`canvass calibrate`, and its file at work."""

import csv
import json
import resource
import subprocess

import numpy as np
import pytest

from tests.support import cases
from tests.support.client import ask, assert_fails, canvass, eventually, probabilities
from tests.support.processes import BIN, ROOT, run_server

TRAIN, TEST = cases.make(200, seed=2), cases.make(300, seed=3)


@pytest.fixture(scope="module")
def folder(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrate")
    cases.write(folder / "train.jsonl", TRAIN)
    cases.write(folder / "test.jsonl", TEST)
    fit(server, folder, "fitted.json", "--target-error=0.1", "--target-recall=0.8")
    return folder


def fit(server, folder, name, *flags):
    flags = [f"--server={server.address}", f"--replies={folder}/replies", *flags]
    cases.succeed("calibrate", folder / "train.jsonl", "-o", folder / name, *flags)
    return json.loads((folder / name).read_text())


def score(server, folder, name):
    flags = [f"--server={server.address}", f"--replies={folder}/replies"]
    return cases.evaluate(folder / "test.jsonl", f"--calibration={folder / name}", *flags)


def serve(model, path):
    return run_server(f"--model={model}", "--dtype=f32", "--threads=1", f"--calibration={path}")


def test_it_learns_what_can_be_learnt_and_keeps_its_promises(server, folder, tiny_model):
    scores = score(server, folder, "fitted.json")
    raw, fitted = (scores[kind]["questions"] for kind in ("raw", "calibrated"))
    assert raw["topic"]["accuracy"]["value"] < 0.5 < 0.85 < fitted["topic"]["accuracy"]["value"]
    for name, own in fitted.items():
        assert own["log_loss"]["value"] < min(
            raw[name]["log_loss"]["value"], own["prior_log_loss"] + 0.05
        )
        assert own["ece"]["value"] < 0.1
        assert own["coverage"] > 0.84

    with serve(tiny_model, folder / "fitted.json") as calibrated:
        served = cases.answers(folder / "test.jsonl", f"--server={calibrated.address}")
    for name, own in fitted.items():
        truths = [
            cases.distribution(a[name])[c["labels"][name]]
            for a, c in zip(served, TEST, strict=True)
        ]
        assert -np.log(truths).mean() == pytest.approx(own["log_loss"]["value"], abs=1e-4)
        said = [answer[name]["x_calibration"] for answer in served]
        assert np.mean([s["abstain"] for s in said]) == pytest.approx(own["abstained"], abs=0.01)
    caught = [
        a["code"]["x_calibration"]["meets_threshold"]
        for a, c in zip(served, TEST, strict=True)
        if c["labels"]["code"]
    ]
    assert np.mean(caught) == pytest.approx(0.8, abs=0.13)


def test_a_threshold_for_precision(server, folder, tiny_model):
    fit(server, folder, "precise.json", "--target-precision=0.8")
    with serve(tiny_model, folder / "precise.json") as calibrated:
        served = cases.answers(folder / "test.jsonl", f"--server={calibrated.address}")
    acted = [
        c["labels"]["code"]
        for a, c in zip(served, TEST, strict=True)
        if a["code"]["x_calibration"]["meets_threshold"]
    ]
    assert len(acted) > 50
    assert np.mean(acted) > 0.7


def test_questions_match_by_content_and_the_file_reloads(server, folder, tiny_model, tmp_path):
    path = tmp_path / "live.json"
    path.write_text((folder / "fitted.json").read_text())
    topic = cases.QUESTIONS["topic"]
    reordered = topic | {"criteria": dict.fromkeys(reversed(topic["criteria"]))}
    questions = {"a": topic, "b": reordered, "c": topic | {"instructions": "Theme?"}}
    request = {"state": TEST[0]["state"], "questions": questions}
    raw = ask(server, request)["answers"]
    with serve(tiny_model, path) as calibrated:
        reply = ask(calibrated, request)
        a, b, c = reply["answers"].values()
        assert a["probabilities"] == pytest.approx(b["probabilities"])
        assert [x["x_calibration"]["method"] for x in (a, b, c)] == ["head", "head", "uncalibrated"]
        assert c["probabilities"] == pytest.approx(raw["c"]["probabilities"], abs=1e-5)
        assert "was applied to 2 of 3 questions" in reply["x_trace"]["calibration"]
        other = ask(calibrated, request | {"x_options": {"layout": "questions_first"}})
        assert "not applied: it was made for another layout" in other["x_trace"]["calibration"]

        path.write_text("{")
        eventually(lambda: "live.json" in calibrated.log())
        assert probabilities(ask(calibrated, request)) == pytest.approx(
            probabilities(reply), abs=1e-4
        )
        path.write_text(json.dumps(fit(server, folder, "general.json", "--general")))
        eventually(
            lambda: ask(calibrated, request)["answers"]["c"]["x_calibration"]["method"] == "general"
        )


def test_a_head_that_needs_no_labels_stops_early_and_spoils_no_cache(server, folder, tiny_model):
    file = json.loads((folder / "fitted.json").read_text())
    for entry in file["questions"]:
        entry["scale"] = 0 if entry["weights"] else entry["scale"]
    (folder / "early.json").write_text(json.dumps(file))
    request = {"state": "A new state. " * 9, "questions": {"topic": cases.QUESTIONS["topic"]}}
    deep = request | {
        "questions": request["questions"] | {"other": {"type": "noul", "instructions": "So?"}}
    }
    with serve(tiny_model, folder / "early.json") as calibrated:
        early, again, whole = (ask(calibrated, r) for r in (request, request, deep))
    assert whole["x_trace"]["cached_tokens"] == 0 < again["x_trace"]["cached_tokens"]
    for reply in (early, again):
        assert reply["answers"]["topic"]["probabilities"] == pytest.approx(
            whole["answers"]["topic"]["probabilities"], abs=1e-4
        )
    assert whole["answers"]["other"]["noul"] == pytest.approx(
        ask(server, deep)["answers"]["other"]["noul"], abs=1e-5
    )


def test_it_brings_its_layout_and_fills_a_batchs_columns(server, folder, tiny_model, tmp_path):
    fit(
        server, folder, "first.json", "--layout=questions_first", "--limit=60", "--target-error=0.2"
    )
    few = cases.write(tmp_path / "few.jsonl", TEST[:20])
    (tmp_path / "q.json").write_text(
        json.dumps(cases.QUESTIONS | {"new": {"type": "noul", "instructions": "So?"}})
    )
    flags = [f"--model={tiny_model}", "--dtype=f32", f"--calibration={folder}/first.json"]
    cases.succeed(
        "batch", few, f"--questions={tmp_path}/q.json", *flags, "-o", tmp_path / "out.csv"
    )
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    truths = [float(r[f"topic.p.{c['labels']['topic']}"]) for r, c in zip(rows, TEST, strict=False)]
    expected = cases.evaluate(few, *flags)["calibrated"]["questions"]["topic"]["log_loss"]["value"]
    assert -np.log(truths).mean() == pytest.approx(expected, abs=1e-3)
    assert rows[0]["topic"] in rows[0]["topic.set"].split(" | ")
    assert rows[0]["new.calibration"] == "uncalibrated"
    plain = ask(
        server,
        {"state": TEST[0]["state"], "questions": {"new": {"type": "noul", "instructions": "So?"}}},
    )
    assert float(rows[0]["new"]) == pytest.approx(plain["answers"]["new"]["noul"], abs=1e-5)


def test_instructions_that_vary_by_case_share_an_entry(server, tmp_path):
    varied = [
        case
        | {
            "questions": {"code": {"type": "noul", "instructions": f"Going by it: {i}?"}},
            "labels": {"code": case["labels"]["code"]},
        }
        for i, case in enumerate(TRAIN[:40])
    ]
    cases.write(tmp_path / "train.jsonl", varied)
    [entry] = fit(server, tmp_path, "varied.json")["questions"]
    assert (entry["instructions_prefix"], entry["cases"]) == ("Going by it: ", 40)


def test_too_few_labels_and_a_single_class_are_skipped_with_a_warning(server, tmp_path):
    thin = [
        c
        | {
            "labels": {
                "code": False,
                "topic": c["labels"]["topic"],
                "luck": i % 3 if i < 5 else None,
            }
        }
        for i, c in enumerate(TRAIN[:30])
    ]
    flags = [
        cases.write(tmp_path / "thin.jsonl", thin),
        f"--server={server.address}",
        "-o",
        tmp_path / "out.json",
    ]
    assert_fails(canvass("calibrate", *flags, "--min-labels=31"), "no question can be calibrated")
    assert not (tmp_path / "out.json").exists()
    warnings = cases.succeed("calibrate", *flags).stderr
    assert '"code" is skipped: its labels are of a single class, "no"' in warnings
    assert '"luck" is skipped: it has too few labels: 5, and needs 20' in warnings
    assert [q["id"] for q in json.loads((tmp_path / "out.json").read_text())["questions"]] == [
        "topic"
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"revision": "abc"}, "it was made for the model tiny-qwen3 at revision abc, not for"),
        ({"dtype": "bf16"}, "at the precision bf16, not f32"),
        ({"prompt_version": 9}, "there is no prompt format of version 9"),
        ({"adapter": "123"}, "with the adapter 123, and the model has none"),
        ({"format_version": 5}, "format version 5, and this release reads up to 4"),
    ],
)
def test_a_file_for_something_else_is_refused(
    server, folder, tiny_model, change, message, tmp_path
):
    path = tmp_path / "other.json"
    path.write_text(json.dumps(json.loads((folder / "fitted.json").read_text()) | change))
    flag = f"--calibration={path}"
    assert_fails(
        canvass("eval", folder / "test.jsonl", flag, f"--server={server.address}"), message
    )
    assert_fails(
        canvass("serve", "--port=0", flag, f"--model={tiny_model}", "--dtype=f32"), message
    )


def test_a_write_that_is_cut_off_leaves_the_old_file_whole(server, folder, tmp_path):
    old = tmp_path / "calibration.json"
    old.write_text("the old one")
    command = [
        BIN / "canvass",
        "calibrate",
        folder / "train.jsonl",
        "--limit=30",
        "-o",
        old,
        f"--server={server.address}",
    ]
    done = subprocess.run(
        command,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert done.returncode != 0
    assert max(file.stat().st_size for file in tmp_path.iterdir()) == 500
    assert old.read_text() == "the old one"


def test_the_stored_sample_of_version_1_still_applies(folder, tiny_model, tmp_path):
    sample = json.loads((ROOT / "tests" / "fixtures" / "calibration-v1.json").read_text())
    sample["revision"] = json.loads((folder / "fitted.json").read_text())["revision"]
    (tmp_path / "sample.json").write_text(json.dumps(sample))
    request = {"state": "s", "questions": {"q": {"type": "noul", "instructions": "Is it late?"}}}
    with serve(tiny_model, tmp_path / "sample.json") as calibrated:
        raw = ask(calibrated, request | {"x_options": {"uncalibrated": True}})["answers"]["q"][
            "noul"
        ]
        answer = ask(calibrated, request)["answers"]["q"]
    odds = (raw / (1 - raw)) ** 0.5 * np.exp(4)
    assert answer["noul"] == pytest.approx(odds / (1 + odds))
    assert answer["x_calibration"] == {
        "method": "bias",
        "prediction_set": ["yes"],
        "abstain": False,
        "threshold": 0.7,
        "meets_threshold": True,
    }


def test_an_option_that_no_case_has_is_learnt_from_its_description(server, tmp_path):
    words = [
        "license",
        "source",
        "object",
        "granted",
        "copyright",
        "form",
        "work",
        "notice",
        "terms",
        "patent",
    ]
    criteria = {word: " ".join([word] * 8) for word in words}
    questions = {"q": {"type": "choice", "instructions": "Which?", "criteria": criteria}}

    def rows(chosen, lengths):
        return [
            {"state": f"{w}:" + f" {w}" * n, "questions": questions, "labels": {"q": w}}
            for w in chosen
            for n in lengths
        ]

    train = rows(words[:6], (6, 7, 9)) + rows(words[6:9], (7,))
    flags = [f"--server={server.address}", "--layout=state_first"]
    said = cases.succeed(
        "calibrate", cases.write(tmp_path / "a.jsonl", train), *flags, "-o", tmp_path / "set.json"
    )
    assert "from 21 labels" in said.stdout
    unseen = cases.write(tmp_path / "b.jsonl", rows(words[9:], (6, 7, 9)))
    scores = cases.evaluate(unseen, *flags, f"--calibration={tmp_path}/set.json")
    assert scores["calibrated"]["all"]["accuracy"]["value"] == 1
