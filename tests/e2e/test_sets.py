"""Named question sets: asking by name, abstaining, and mismatches that cannot go unseen."""

import csv
import json
import shutil

import grpc
import pytest
import safetensors.torch
from sklearn import metrics

from tests.support import cases
from tests.support.client import ask, assert_fails, canvass, connect, eventually, http, metric
from tests.support.processes import ROOT, protocol, run_scheduler, run_server, run_worker

pb, _ = protocol("canvass/v1/canvass")
TOPIC = {"topic": cases.QUESTIONS["topic"]}
CODE = {"code": {"type": "noul", "instructions": "Is this about source code?"}}
TRAIN, TEST = cases.make(200, 2, TOPIC, noise=0.02), cases.make(200, 3, TOPIC, noise=0.02)
STATE = TEST[0]["state"]


def calibrate(server, labelled, output, *flags):
    path = cases.write(output.with_suffix(".jsonl"), labelled)
    return cases.succeed("calibrate", path, f"--server={server.address}", "-o", output, *flags)


def post(server, **body):
    status, _, reply = http(f"{server.url}/v1/systemone", body)
    return reply if status == 200 else json.dumps(reply)


@pytest.fixture(scope="module")
def folder(server, tmp_path_factory):
    """It has the set `topics`, of texts, and `forms`, of objects."""
    folder = tmp_path_factory.mktemp("sets")
    calibrate(server, TRAIN, folder / "topics.json", "--name=topics", "--max-error=0.1")
    forms = [c | {"state": {"from": "web", "body": c["state"]}} for c in cases.make(80, 4, CODE)]
    calibrate(server, forms, folder / "forms.json", "--name=forms", "--layout=questions_first")
    return folder


@pytest.fixture(scope="module")
def worker(tiny_model):
    with run_worker(f"--model={tiny_model}", "--dtype=f32", "--threads=1") as running:
        yield running


@pytest.fixture(scope="module")
def served(worker, folder):
    with run_scheduler(f"--worker={worker.address}", f"--calibration={folder}") as running:
        yield running


def test_a_name_and_a_state_are_enough_by_every_way_in(served, tmp_path):
    reply = post(served, state=STATE, x_set="topics")
    listed = {one["name"]: one for one in http(f"{served.url}/v1/models")[2]["x_sets"]}
    assert reply["x_set"] == {"name": "topics", "digest": listed["topics"]["digest"]}
    assert listed["forms"]["state_fields"] == ["from", "body"]
    expected = reply["answers"]["topic"]["probabilities"]

    by_content = post(served, state=STATE, questions=TOPIC)
    assert by_content["answers"]["topic"]["probabilities"] == expected
    assert by_content["x_set"] == reply["x_set"]
    flags = ["--set=topics", f"--server={served.address}"]
    by_command = json.loads(cases.succeed("ask", "--json", f"--state={STATE}", *flags).stdout)
    assert by_command["answers"] == reply["answers"]
    with connect(served) as stub:
        request = pb.AnswerBatchRequest(states=[{"text": STATE}], options={"set": "topics"})
        [answer] = stub.AnswerBatch(request).results[0].response.answers
    assert {one.name: one.probability for one in answer.choice.probabilities} == expected
    (tmp_path / "in.csv").write_text(f"id,text\n1,{STATE}\n")
    cases.succeed("batch", tmp_path / "in.csv", *flags, "-o", tmp_path / "out.csv")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert float(row["topic.p.code"]) == pytest.approx(expected["code"], abs=1e-6)

    assert "this server has forms, topics" in post(served, state=STATE, x_set="topic")
    other_layout = {"layout": "questions_first"}
    assert "another layout" in post(served, state=STATE, x_set="topics", x_options=other_layout)


def test_a_state_is_cut_down_to_the_fitted_fields_or_refused(served):
    plain = post(served, state={"from": "web", "body": STATE}, questions=CODE)["answers"]
    wider = {"id": 1234, "body": STATE, "from": "web"}
    assert post(served, state=wider, questions=CODE)["answers"] == plain
    assert 'lacks \\"body' in post(served, state={"from": "web", "text": STATE}, x_set="forms")
    assert "is no object" in post(served, state=STATE, x_set="forms")
    assert "send the text alone" in post(served, state=wider, x_set="topics")
    mixed = CODE | {"new": {"type": "noul", "instructions": "Is the id even?"}}
    assert "a request of their own" in post(served, state=wider, questions=mixed)


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ({"instructions": "Topic"}, "instructions differ"),
        ({"criteria": dict.fromkeys([*cases.WORDS, "other"])}, "outcomes differ"),
    ],
)
def test_an_edited_question_cannot_lose_its_fit_unseen(served, edit, why):
    before = metric(served, "near_misses_total")
    request = {"state": STATE, "questions": {"q": TOPIC["topic"] | edit}}
    said = post(served, **request)["answers"]["q"]["x_calibration"]
    assert said == {
        "method": "uncalibrated",
        "near_miss": f'question "topic" of set topics, but its {why}',
    }
    assert metric(served, "near_misses_total") == before + 1
    table = canvass("ask", "-", f"--server={served.address}", stdin=json.dumps(request)).stdout
    assert why in table
    assert why in post(served, **request, x_options={"strict": True})
    unrelated = {"q": {"type": "noul", "instructions": "Is it late?"}}
    assert post(served, state=STATE, questions=unrelated, x_options={"strict": True})["answers"]


def test_it_keeps_to_its_error_and_eval_scores_what_is_acted_on(server, served, folder, tmp_path):
    test = cases.write(tmp_path / "test.jsonl", [c | {"id": f"c{i}"} for i, c in enumerate(TEST)])
    answers = [a["topic"] for a in cases.answers(test, f"--server={served.address}")]
    actions = ["(abstained)" if a["x_calibration"]["abstain"] else a["choice"] for a in answers]
    labels = [case["labels"]["topic"] for case in TEST]
    answered = [i for i, action in enumerate(actions) if action != "(abstained)"]
    wrong = [f"c{i}" for i in answered if actions[i] != labels[i]]
    assert len(answered) > 120
    assert len(wrong) < 0.1 * len(answered)

    flags = [f"--server={server.address}", f"--calibration={folder}/topics.json"]
    scores = cases.evaluate(test, *flags)["calibrated"]["questions"]["topic"]
    assert scores["answered"] == len(answered) / len(TEST)
    assert scores["error_among_answered"] == len(wrong) / len(answered)
    assert [mistake["id"] for mistake in scores["mistakes"]] == wrong
    names = sorted(cases.WORDS)
    precision, recall, *_ = metrics.precision_recall_fscore_support(labels, actions, labels=names)
    assert [scores["classes"][name]["precision"] for name in names] == pytest.approx(precision)
    assert [scores["classes"][name]["recall"] for name in names] == pytest.approx(recall)
    confusion = [[scores["confusion"][row].get(name, 0) for name in names] for row in names]
    assert confusion == metrics.confusion_matrix(labels, actions, labels=names).tolist()


def test_eval_scores_a_threshold_and_compares_two_sets(server, tmp_path):
    labelled = cases.make(150, 5, CODE, noise=0.3)
    calibrate(server, labelled, tmp_path / "eager.json", "--target-recall=0.99")
    calibrate(server, labelled, tmp_path / "plain.json", "--head-depth=0")
    test = [tmp_path / "eager.jsonl", f"--server={server.address}"]
    eager = cases.evaluate(
        *test, f"--calibration={tmp_path}/eager.json", f"--against={tmp_path}/plain.json"
    )
    plain = cases.evaluate(*test, f"--calibration={tmp_path}/plain.json")
    ours, theirs = (one["calibrated"]["questions"]["code"] for one in (eager, plain))
    assert ours["classes"]["yes"]["recall"] > 0.95 > theirs["classes"]["yes"]["recall"]
    for score in ("accuracy", "log_loss"):
        change = eager["against"][score]
        assert change["value"] == pytest.approx(ours[score]["value"] - theirs[score]["value"])
        assert change["low"] < change["value"] < change["high"]
    wrong, other_wrong = ({m["id"] for m in one["mistakes"]} for one in (ours, theirs))
    assert {flip["id"] for flip in eager["against"]["flips"]} == wrong ^ other_wrong


def test_too_few_labels_promise_nothing_and_say_how_many_would(server, tmp_path):
    clean = cases.make(30, 2, TOPIC, noise=0)
    said = calibrate(server, clean, tmp_path / "few.json", "--max-error=0.02").stdout
    assert "always abstain until it has about" in said


def test_an_unfamiliar_state_abstains(served):
    for state in ("", "zq#7 %%kx 91-pv", "Whisk the eggs, then fold in the flour and bake."):
        said = post(served, state=state, x_set="topics")["answers"]["topic"]["x_calibration"]
        assert (said["abstain"], said["reason"]) == (True, "unfamiliar")
    blank = post(served, state={"id": 7, "from": None, "body": " "}, x_set="forms")
    assert blank["answers"]["code"]["x_calibration"]["reason"] == "unfamiliar"
    assert metric(served, "decisions_total", set="topics", outcome="unfamiliar") >= 3


def test_an_answer_below_a_high_floor_abstains(worker, server, tmp_path):
    sample = json.loads((ROOT / "tests" / "fixtures" / "calibration-v1.json").read_text())
    sample["revision"] = ask(server, {"state": "s", "questions": CODE})["x_revision"]
    sample["questions"][0] |= {"scale": 0, "biases": [0.1, 0], "set_floor": 0.8}
    (tmp_path / "high.json").write_text(json.dumps(sample))
    questions = {"q": {"type": "noul", "instructions": "Is it late?"}}
    with run_scheduler(f"--worker={worker.address}", f"--calibration={tmp_path}/high.json") as own:
        assert post(own, state="s", questions=questions)["answers"]["q"]["x_calibration"]["abstain"]


def test_a_folder_reloads_and_one_bad_file_holds_no_other_back(worker, folder, tmp_path):
    with run_scheduler(f"--worker={worker.address}", f"--calibration={tmp_path}") as live:

        def names():
            return [one["name"] for one in http(f"{live.url}/v1/models")[2].get("x_sets", [])]

        (tmp_path / "bad.json").write_text("{")
        shutil.copy(folder / "topics.json", tmp_path)
        eventually(lambda: names() == ["topics"])
        assert metric(live, "file_reload_failed", file="calibration") == 1
        for path in list(tmp_path.iterdir()):
            path.unlink()
        eventually(lambda: names() == [] and metric(live, "file_reload_failed") == 0)


def test_one_teams_file_is_not_replaced_by_anothers(server, folder, tmp_path):
    calibrate(server, TRAIN[:30], tmp_path / "unnamed.json")
    other = [folder / "forms.jsonl", f"--server={server.address}", "-o"]
    assert_fails(canvass("calibrate", *other, tmp_path / "unnamed.json"), "of other questions")
    assert_fails(canvass("calibrate", *other, folder / "topics.json"), "holds the set topics")


def test_a_model_rolls_with_no_raw_answer(worker, tiny_model, folder, tmp_path):
    newer = shutil.copytree(tiny_model, tmp_path / tiny_model.name)
    weights = safetensors.torch.load_file(newer / "model.safetensors")
    weights["model.layers.1.mlp.up_proj.weight"] *= -1
    safetensors.torch.save_file(weights, newer / "model.safetensors")
    path = shutil.copy(folder / "topics.json", tmp_path / "set.json")
    with (
        run_worker(f"--model={newer}", "--dtype=f32", "--threads=1") as second,
        run_scheduler(f"--worker={second.address}") as canary,
        run_scheduler(
            f"--worker={second.address}", f"--worker={worker.address}", f"--calibration={path}"
        ) as both,
    ):
        eventually(lambda: metric(both, "worker_up") == 2)
        new = post(both, state=STATE, questions=CODE)["x_revision"]
        before = post(both, state=STATE, x_set="topics")
        assert before["x_revision"] != new
        calibrate(canary, TRAIN[:60], path, "--name=topics")
        eventually(lambda: post(both, state=STATE, x_set="topics")["x_revision"] == new)
        pinned = post(both, state=STATE, x_set="topics", model=f"tiny-qwen3@{before['x_revision']}")
        assert pinned["answers"] == before["answers"]


@pytest.fixture(scope="module")
def adapter_flags(tiny_model, folder):
    train = cases.write(folder / "tuning.jsonl", TRAIN[:20])
    cases.succeed("tune", train, f"--model={tiny_model}", "--epochs=1", "-o", folder / "support")
    return [f"--model={tiny_model}", f"--adapter={folder}/support/", "--dtype=f32", "--threads=1"]


def test_a_request_never_crosses_between_a_base_and_an_adapter(tiny_model, adapter_flags):
    with (
        run_worker(f"--model={tiny_model}", "--dtype=f32", "--threads=1") as base,
        run_worker(*adapter_flags) as adapted,
        run_scheduler(f"--worker={base.address}", f"--worker={adapted.address}") as both,
        connect(both) as stub,
    ):
        eventually(lambda: metric(both, "worker_up") == 2)

        def answer(model):
            request = pb.AnswerRequest(model=model, state={"text": "s"})
            request.questions.add(id="q", instructions={"text": "So?"}, yes_no={})
            return stub.Answer(request)

        plain, tuned = stub.ListModels(pb.ListModelsRequest()).models
        pins = ["", "tiny-qwen3", f"tiny-qwen3@{plain.revision}"]
        assert {answer(name).revision for name in pins} == {plain.revision}
        base.process.kill()
        eventually(lambda: metric(both, "worker_up") == 1)
        for name in pins:
            with pytest.raises(grpc.RpcError, match="no worker is ready"):
                answer(name)
        names = ["support", "tiny-qwen3+support", f"tiny-qwen3@{tuned.revision}"]
        assert {answer(name).model for name in names} == {tuned.name} == {names[1]}
        assert metric(both, "questions_total", model=tuned.name) == 3


def test_two_teams_sets_give_together_the_bits_that_they_give_alone(
    worker, folder, adapter_flags, tmp_path
):
    form = {"from": "web", "body": STATE}
    path = tmp_path / "tuned.json"
    with run_server(*adapter_flags) as own:
        calibrate(own, TRAIN[:60], path, "--name=tuned", "--layout=state_first")
    asked = {"tuned": STATE, "forms": form}
    with run_worker(*adapter_flags) as adapted:
        links = [f"--worker={worker.address}", f"--worker={adapted.address}"]
        files = [f"--calibration={path}", f"--calibration={folder}/forms.json"]
        alone = {}
        for name, link, file in zip(asked, reversed(links), files, strict=True):
            with run_scheduler(link, file) as one:
                alone[name] = post(one, state=asked[name], x_set=name)["answers"]
        with run_scheduler(*links, *files) as both:
            eventually(lambda: metric(both, "worker_up") == 2)
            assert {n: post(both, state=s, x_set=n)["answers"] for n, s in asked.items()} == alone
