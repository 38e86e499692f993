"""Multi questions, by every way in."""

import csv
import json
import math

import pytest
import torch
import transformers

from tests.support import cases, models
from tests.support.client import assert_fails, canvass, connect, http
from tests.support.processes import protocol, run_server

pb, _ = protocol("canvass/v1/canvass")
LABELS = {"licence": None, "code": "Source or object form", "café": None}
MULTI = {"type": "multi", "instructions": "Which topics?", "criteria": LABELS}
STATE = "license granted in source form"


def post(server, question, **fields):
    body = {"state": STATE, "questions": {"t": question}, **fields}
    status, _, reply = http(f"{server.url}/v1/systemone", body)
    return reply if status == 200 else json.dumps(reply)


def answer(server, **changes):
    return post(server, MULTI | changes)["answers"]["t"]


def test_each_label_has_the_probability_that_transformers_gives_its_own_prompt(server, tiny_model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    model = models.load(tiny_model)
    labels = [{"name": name, "description": {"text": text}} for name, text in LABELS.items()]
    question = {"id": "t", "instructions": {"text": "Which topics?"}, "multi": {"labels": labels}}
    request = pb.AnswerRequest(state={"text": STATE}, questions=[question])
    with connect(server) as stub:
        prompts, [said] = stub.ShowPrompts(request).prompts, stub.Answer(request).answers
    for prompt, label in zip(prompts, said.multi.labels, strict=True):
        assert [name for name in LABELS if name in prompt.text] == [label.id]
        firsts = [tokenizer.encode(one, add_special_tokens=False)[0] for one in prompt.labels]
        with torch.no_grad():
            ids = tokenizer(prompt.text, add_special_tokens=False, return_tensors="pt").input_ids
            shares = model(ids).logits[0, -1, firsts].softmax(0)
        assert label.yes_no.probability == pytest.approx(shares[:2].sum().item(), abs=1e-4)
    assert answer(server)["probabilities"] == {
        one.id: one.yes_no.probability for one in said.multi.labels
    }


@pytest.mark.parametrize("version", [1, 2])
def test_labels_are_judged_apart_and_share_their_words(server, version):
    options = {"x_options": {"prompt_version": version}}
    together = post(server, MULTI, **options)
    alone = [post(server, MULTI | {"criteria": {k: v}}, **options) for k, v in LABELS.items()]
    each = {k: p for one in alone for k, p in one["answers"]["t"]["probabilities"].items()}
    assert together["answers"]["t"]["probabilities"] == each
    assert (
        together["usage"]["input_tokens"] < sum(one["usage"]["input_tokens"] for one in alone) * 0.7
    )


def test_the_selection_follows_the_threshold_and_the_bounds(server):
    shares = answer(server)["probabilities"]
    ranked = sorted(shares, key=shares.get, reverse=True)
    middle = answer(server, threshold=shares[ranked[1]])
    assert middle["selected"] == ranked[:2]
    expected = math.prod(p if name in ranked[:2] else 1 - p for name, p in shares.items())
    assert middle["set_confidence"] == pytest.approx(expected)
    assert answer(server, threshold=1)["selected"] == []
    assert answer(server, threshold=1, min=1)["selected"] == ranked[:1]
    assert answer(server, threshold=0, max=2)["selected"] == ranked[:2]


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"threshold": 1.5}, "threshold must be from 0 to 1"),
        ({"treshold": 0.3}, "did you mean"),
        ({"min": 4}, "min must be from 0 to its 3 labels"),
        ({"min": 2, "max": 1}, "max must be at least 2"),
        ({"objective": "f1"}, "objective is not supported"),
        ({"criteria": {}}, "at least one option"),
        ({"criteria": {"": None}}, "a label has no name"),
        ({"instructions": "x" * 1_000_000}, "counted for each label"),
    ],
)
def test_a_bad_one_is_refused_with_its_cause(server, change, phrase):
    assert phrase in post(server, MULTI | change)


def sheet(folder, spell):
    """Each state has two topics. `spell` writes a row's labels."""
    first, second = cases.make(90, 1, noise=0), cases.make(90, 2, noise=0)
    (folder / "q.json").write_text(json.dumps({"t": MULTI | {"max": 2}}))
    with (folder / "in.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["text", "t"])
        for i, (a, b) in enumerate(zip(first, second, strict=True)):
            topics = sorted({a["labels"]["topic"], b["labels"]["topic"]})
            rows.writerow(
                [f"{a['state']} {b['state']}", spell(i, topics)] if i else ["?", spell(0, [])]
            )
    return [folder / "in.csv", f"--questions={folder}/q.json"]


def test_labels_are_read_however_they_are_typed_and_a_blank_is_not_guessed_at(server, tmp_path):
    link = f"--server={server.address}"
    clean = cases.evaluate(*sheet(tmp_path, lambda _, names: json.dumps(names)), link)
    assert list(clean["served"]["questions"]) == [f"t.{name}" for name in LABELS]
    ways = [", ".join, lambda names: ";".join(names).upper(), " | ".join, str]
    typed = sheet(tmp_path, lambda i, names: ways[i % 4](names))
    assert_fails(canvass("eval", *typed, link), "has a blank", "--map-label t:=none")
    assert cases.evaluate(*typed, link, "--map-label=t:=none") == clean
    wrong = sheet(tmp_path, lambda _, names: "code, cod")
    assert_fails(canvass("eval", *wrong, link), 'unknown label "cod"')


def test_it_is_calibrated_asked_by_name_and_written_to_a_table(server, tiny_model, tmp_path):
    files = sheet(tmp_path, lambda _, names: ",".join(names) or "none")
    flags = [*files, f"--server={server.address}"]
    cases.succeed("calibrate", *flags, "--name=topics", "-o", tmp_path / "set.json")
    scores = cases.evaluate(*flags, f"--calibration={tmp_path}/set.json")
    assert (
        scores["calibrated"]["all"]["log_loss"]["value"]
        < scores["raw"]["all"]["log_loss"]["value"] / 2
    )
    with run_server(
        f"--model={tiny_model}", "--threads=1", f"--calibration={tmp_path}/set.json"
    ) as own:
        by_name = http(f"{own.url}/v1/systemone", {"state": STATE, "x_set": "topics"})[2]
        assert by_name["answers"]["t"] == answer(own, max=2)
        assert set(by_name["answers"]["t"]["x_label_calibrations"]) == set(LABELS)
        cases.succeed(
            "batch", files[0], "--set=topics", f"--server={own.address}", "-o", tmp_path / "o.csv"
        )
    rows = list(csv.DictReader((tmp_path / "o.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 90
    for row in rows:
        holding = [name for name in LABELS if float(row[f"t.p.{name}"]) >= 0.5]
        assert len(holding) == 3 or set(row["t"].split(" | ")) == set(holding or ["[]"])


def test_a_set_keeps_a_label_that_no_case_has(server, tiny_model, tmp_path):
    files = sheet(tmp_path, lambda _, names: ",".join(n for n in names if n != "code") or "none")
    path = tmp_path / "set.json"
    cases.succeed("calibrate", *files, f"--server={server.address}", "--name=topics", "-o", path)
    with run_server(f"--model={tiny_model}", "--threads=1", f"--calibration={path}") as own:
        reply = http(f"{own.url}/v1/systemone", {"state": STATE, "x_set": "topics"})[2]
    shares = reply["answers"]["t"]["probabilities"]
    assert set(shares) == set(LABELS) and shares["code"] < 0.1
