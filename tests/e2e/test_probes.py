"""The probe strategy: mean states, `canvass distill`, and escalation."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers

from tests.support import cases, models
from tests.support.client import assert_fails, canvass, connect, http, metric, yes_no
from tests.support.processes import protocol, run_server

pb, _ = protocol("canvass/v1/canvass")
QUESTIONS = cases.QUESTIONS
TRAIN, TEST = cases.make(400, 1), cases.make(150, 2)
BOUND = 0.03


@pytest.mark.parametrize("family", ["qwen3", "qwen3.5"])
def test_mean_states_are_those_of_transformers_however_they_are_cut_or_cached(family, tmp_path):
    folder = models.make_tiny(family, tmp_path / family)
    states = [" ".join(case["state"] for case in TEST[:count]) for count in (1, 3, 4, 3)]
    requests = [
        yes_no(s, options={"uncalibrated": True, "mean_depth_percents": [50, 1]}) for s in states
    ]
    seen = []
    for flags in (["--threads=2"], ["--threads=1", "--pass-tokens=7"]):
        with (
            run_server(f"--model={folder}", "--dtype=f32", *flags) as server,
            connect(server) as stub,
        ):
            prompt = stub.ShowPrompts(requests[0]).prompts[0].text
            for replies in (
                map(stub.Answer, requests),
                ThreadPoolExecutor(4).map(stub.Answer, requests),
            ):
                seen.append([[list(mean.values) for mean in r.mean_states] for r in replies])
    assert all(one == seen[0] for one in seen)

    tokenizer, model = transformers.AutoTokenizer.from_pretrained(folder), models.load(folder)
    layers = model.config.get_text_config().num_hidden_layers
    for state, means in zip(states, seen[0], strict=True):
        before, own = (
            tokenizer.encode(t, add_special_tokens=False)
            for t in (prompt.split(states[0])[0], state + "\n")
        )
        with torch.no_grad():
            hidden = model(torch.tensor([before + own]), output_hidden_states=True).hidden_states
        for mean, layer in zip(means, [(layers + 1) // 2, 1], strict=True):
            assert mean == pytest.approx(hidden[layer][0, len(before) :].mean(0).tolist(), abs=1e-4)


@pytest.fixture(scope="module")
def folder(server, tmp_path_factory):
    """It has unlabelled states, their questions, and the set that is distilled from them."""
    folder = tmp_path_factory.mktemp("distilled")
    (folder / "states.csv").write_text("text\n" + "".join(f"{case['state']}\n" for case in TRAIN))
    (folder / "q.json").write_text(json.dumps(QUESTIONS))
    done = distill(server, folder, "--name=quick", "-o", folder / "set.json")
    assert "The expected speed-up is" in done.stdout, done.stderr
    return folder


def distill(server, folder, *flags, bound=BOUND):
    files = [folder / "states.csv", f"--questions={folder}/q.json"]
    return canvass(
        "distill", *files, f"--server={server.address}", f"--max-disagreement={bound}", *flags
    )


def serving(tiny_model, path, *flags):
    return run_server(f"--model={tiny_model}", f"--calibration={path}", *flags)


@pytest.fixture(scope="module")
def served(tiny_model, folder):
    with serving(tiny_model, folder / "set.json", "--threads=1") as running:
        yield running


def post(server, state, **fields):
    status, _, reply = http(f"{server.url}/v1/systemone", {"state": state, **fields})
    return reply if status == 200 else json.dumps(reply)


def likeliest(answer):
    shares = cases.distribution(answer)
    return max(shares, key=shares.get)


def test_probes_keep_the_promise_and_an_escalation_is_the_full_reading(server, served):
    differing = probed = saved = 0
    for case in TEST:
        reply = post(served, case["state"], x_set="quick")
        full = post(server, case["state"], questions=QUESTIONS)["answers"]
        own = [q for q, a in reply["answers"].items() if a["x_calibration"]["method"] == "probe"]
        trace = reply["x_trace"]
        assert (trace["strategy"], trace["consistency"]) == ("probe", "exact")
        assert (trace["probe"]["probed"], trace["probe"]["escalated"]) == (len(own), 3 - len(own))
        assert list(reply["answers"]) == list(QUESTIONS)
        for name, answer in reply["answers"].items():
            differing += likeliest(answer) != likeliest(full[name])
            if name not in own:
                assert cases.distribution(answer) == pytest.approx(
                    cases.distribution(full[name]), abs=1e-9
                )
        probed += len(own)
        saved += trace["probe"]["saved_tokens"]
    assert differing <= BOUND * 3 * len(TEST)
    assert len(TEST) < probed < 3 * len(TEST)
    assert metric(served, "probe_questions_total", set="quick", outcome="probed") == probed
    spent, whole = (metric(served, "probe_tokens_total", reading=r) for r in ("spent", "full"))
    assert whole - spent == pytest.approx(saved) and saved > 0


def test_probed_and_escalated_answers_keep_their_bits(served, tiny_model, folder):
    states = [case["state"] for case in TEST[:40]] + ["zq#7 %%kx", ""]
    other = {"other": {"type": "noul", "instructions": "Is it late?"}}
    together = [post(served, state, questions=other | QUESTIONS)["answers"] for state in states]
    methods = [{answer["x_calibration"]["method"] for answer in one.values()} for one in together]
    assert {"probe", "temperature", "uncalibrated"} in methods
    assert methods[-2:] == [{"temperature", "uncalibrated"}] * 2
    with serving(tiny_model, folder / "set.json", "--threads=2", "--pass-tokens=5") as cut:
        for name, question in QUESTIONS.items():
            body = {"states": states, "questions": {name: question}}
            alone = http(f"{cut.url}/v1/batch", body)[2]["results"]
            assert [one["answers"][name] for one in alone] == [one[name] for one in together]
    with connect(served) as stub:
        for state in states:
            request = pb.AnswerRequest(state={"text": state}, options={"set": "quick"})
            streamed = [a for part in stub.AnswerStream(request) for a in part.answers]
            assert sorted(streamed, key=lambda a: a.id) == sorted(
                stub.Answer(request).answers, key=lambda a: a.id
            )


def test_forcing_a_strategy_chooses_between_the_probe_and_the_full_reading(server, served):
    full = post(served, "source", x_set="quick", x_options={"strategy": "fork_kv"})
    assert (full["x_trace"]["strategy"], "probe" in full["x_trace"]) == ("fork_kv", False)
    forced = {"x_options": {"strategy": "probe"}}
    assert post(served, "source", x_set="quick", **forced)["x_trace"]["strategy"] == "probe"
    assert "needs questions of a set" in post(server, "source", questions=QUESTIONS, **forced)


def test_with_labels_eval_scores_what_the_server_answers(server, tiny_model, folder, tmp_path):
    asked = {name: QUESTIONS[name] for name in ("topic", "code")}
    train = cases.write(tmp_path / "train.jsonl", cases.make(200, 3, asked, noise=0))
    test = cases.write(tmp_path / "test.jsonl", cases.make(60, 4, asked, noise=0))
    path, link = tmp_path / "set.json", f"--server={server.address}"
    cases.succeed("calibrate", train, link, "--name=quick", "--max-loss=0.1", "-o", path)
    foreseen = cases.evaluate(test, link, f"--calibration={path}")["calibrated"]["all"]
    with serving(tiny_model, path, "--threads=1") as own:
        got = cases.evaluate(test, f"--server={own.address}")["served"]["all"]
        assert metric(own, "probe_questions_total", outcome="probed") > 90
    assert got["log_loss"]["value"] == pytest.approx(foreseen["log_loss"]["value"])
    assert got["accuracy"]["value"] > 0.9
    assert_fails(distill(server, folder, "--name=quick", "-o", path), "was fitted on labels")


def test_another_teacher_is_held_to_the_bound_with_the_escalations_counted(
    server, folder, tmp_path
):
    same = distill(server, folder, f"--teacher={server.url}", "-o", tmp_path / "same.json")
    assert same.returncode == 0, same.stderr
    with run_server(
        f"--model={models.make_tiny('llama3', tmp_path / 'other')}", "--threads=1"
    ) as other:
        done = distill(server, folder, f"--teacher={other.address}", "-o", tmp_path / "other.json")
    assert_fails(done, "even the full reading differs from the teacher")


def test_too_few_states_are_refused_before_any_is_read(server, folder, tmp_path):
    before = metric(server, "questions_total")
    assert_fails(distill(server, folder, "-o", tmp_path / "s.json", bound=0.001), "needs at least")
    assert metric(server, "questions_total") == before


def test_copies_of_a_state_add_nothing_to_a_promise(server, tmp_path):
    """The labels are chance, so only a fit that has seen a copy of a case can get it right."""
    distinct = cases.make(30, 5, {"luck": QUESTIONS["luck"]})
    copies = [c | {"state": c["state"] + " " * i} for i in range(10) for c in distinct]
    flags = [cases.write(tmp_path / "in.jsonl", copies), f"--server={server.address}"]
    flags += ["-o", tmp_path / "set.json"]
    assert_fails(canvass("calibrate", *flags, "--max-loss=0.1"), "different states", "there are 30")
    said = cases.succeed("calibrate", *flags, "--max-error=0.1").stdout
    assert "300 labels of 30 different states" in said and "always abstain" in said
    assert float(re.search(r"→ ([\d.]+)", said)[1]) > 0.6
