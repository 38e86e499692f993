"""Question probes: what they read, and how a server applies them."""

import base64
import json

import numpy
import pytest
import torch
import transformers

from tests.support import cases, models
from tests.support.client import connect, http, yes_no
from tests.support.processes import protocol, run_server

pb, _ = protocol("canvass/v1/canvass")
QUESTIONS = {name: cases.QUESTIONS[name] for name in ("topic", "code")}
TEST = cases.make(30, 2, QUESTIONS)
STATES = [case["state"] for case in TEST]
DEPTH = 50
RAW = {"uncalibrated": True, "mean_depth_percents": [1, DEPTH]}


@pytest.fixture(scope="module", params=["qwen3", "qwen3.5"])
def model(request, tmp_path_factory):
    return models.make_tiny(request.param, tmp_path_factory.mktemp("models") / request.param)


@pytest.fixture(scope="module")
def plain(model):
    with run_server(f"--model={model}", "--dtype=f32", "--threads=1") as running:
        yield running


def test_a_question_state_is_that_of_transformers_at_the_last_token_of_the_message(model, plain):
    request = yes_no(STATES[0], options=RAW)
    with connect(plain) as stub:
        prompt = stub.ShowPrompts(request).prompts[0].text
        [answer] = stub.Answer(request).answers
    tokenizer, reference = transformers.AutoTokenizer.from_pretrained(model), models.load(model)
    state, rest = prompt.split(STATES[0] + "\n")
    question = rest[: rest.index("<|im_end|>")]
    before, own = (
        tokenizer.encode(text, add_special_tokens=False)
        for text in (state + STATES[0] + "\n", question)
    )
    with torch.no_grad():
        hidden = reference(torch.tensor([before + own]), output_hidden_states=True).hidden_states
    layer = len(hidden) // 2
    assert list(answer.question_state) == pytest.approx(hidden[layer][0, -1].tolist(), abs=1e-4)
    assert answer.question_tokens == len(own)


def packed(numbers):
    return base64.b64encode(numpy.float32(numbers).tobytes()).decode()


@pytest.fixture(scope="module")
def made(plain, tmp_path_factory):
    """A set whose state probes are never sure, and whose question probe for `code` is sure of some
    states. With it go the probabilities of yes that this probe should give, and its floor."""
    folder = tmp_path_factory.mktemp("set")
    train = cases.write(folder / "train.jsonl", cases.make(80, 1, QUESTIONS, noise=0))
    flags = [f"--server={plain.address}", f"--probe-depths={DEPTH}", "--head-depth=0"]
    path = folder / "set.json"
    cases.succeed("calibrate", train, *flags, "--name=quick", "--max-loss=0.2", "-o", path)
    asked = [{"id": "code", "instructions": {"text": "Code?"}, "yes_no": {}}]
    with connect(plain) as stub:
        replies = [
            stub.Answer(pb.AnswerRequest(state={"text": state}, questions=asked, options=RAW))
            for state in STATES
        ]
    hidden = numpy.array([reply.answers[0].question_state for reply in replies])
    weights = numpy.float32(numpy.random.default_rng(0).normal(size=hidden.shape[1]))
    weights /= (hidden @ weights).std()
    bias = -float((hidden @ weights).mean())
    yes = 1 / (1 + numpy.exp(-(hidden @ weights + bias + 0.5 * 0.4)))
    floor = float(numpy.median(numpy.maximum(yes, 1 - yes)))

    fit = json.loads(path.read_text())
    fit["cascade"] |= {"floor": 2, "question_floor": floor}
    fit["cascade"]["familiarity"]["max_distance"] = 2
    for entry in fit["questions"]:
        entry.pop("question_probe", None)
    [entry] = (entry for entry in fit["questions"] if entry["id"] == "code")
    entry["probe"] = {"scale": 0, "biases": [0.4, 0], "weights": packed([0 * weights] * 2)}
    rows = packed([weights, 0 * weights])
    entry["question_probe"] = {"scale": 0.5, "biases": [bias, 0], "weights": rows}
    path.write_text(json.dumps(fit))
    return path, yes, floor


def serving(model, path, *flags):
    return run_server(f"--model={model}", "--dtype=f32", f"--calibration={path}", *flags)


def ask(server, questions=QUESTIONS, **options):
    body = {"states": STATES, "questions": questions, "x_options": options}
    return http(f"{server.url}/v1/batch", body)[2]["results"]


def test_a_sure_question_probe_answers_and_an_unsure_one_escalates(model, made):
    path, yes, floor = made
    with serving(model, path, "--threads=1") as server:
        replies, full = ask(server), ask(server, strategy="single_pass")
    for reply, whole, expected in zip(replies, full, yes, strict=True):
        code, sure = reply["answers"]["code"], max(expected, 1 - expected) >= floor
        assert reply["x_trace"]["probe"]["probed"] == sure
        assert reply["answers"]["topic"] == whole["answers"]["topic"]
        if sure:
            assert code["x_calibration"]["method"] == "probe"
            assert code["noul"] == pytest.approx(expected, abs=1e-6)
        else:
            assert code == whole["answers"]["code"]


def test_its_answers_keep_their_bits_and_it_finds_the_state_in_the_cache(model, made):
    with serving(model, made[0], "--threads=1") as server:
        together = [reply["answers"]["code"] for reply in ask(server)]
        assert [reply["answers"]["code"] for reply in ask(server)] == together
    for flags in (["--threads=2", "--pass-tokens=5"], ["--threads=1"]):
        with serving(model, made[0], *flags) as server:
            alone = ask(server, {"code": QUESTIONS["code"]})
        assert [reply["answers"]["code"] for reply in alone] == together
    with run_server(f"--model={model}") as server, connect(server) as stub:
        for state, reply in zip(STATES, alone, strict=True):
            if reply["x_trace"]["probe"]["probed"]:
                tokens = stub.CountTokens(yes_no(state)).state_tokens
                assert reply["x_trace"]["cached_tokens"] == tokens


def test_eval_foresees_what_the_server_answers(model, plain, made, tmp_path):
    test = cases.write(tmp_path / "test.jsonl", TEST)
    foreseen = cases.evaluate(test, f"--server={plain.address}", f"--calibration={made[0]}")
    with serving(model, made[0], "--threads=1") as server:
        got = cases.evaluate(test, f"--server={server.address}")["served"]["all"]
    assert got["log_loss"]["value"] == pytest.approx(
        foreseen["calibrated"]["all"]["log_loss"]["value"]
    )


def test_an_escalation_goes_on_from_the_probes_where_the_model_allows(model, made):
    with serving(model, made[0], "--threads=1") as server, connect(server) as stub:
        [served] = stub.ListModels(pb.ListModelsRequest()).models
        ask(server, {"topic": QUESTIONS["topic"]}, strategy="single_pass")
        body = {"state": "A state that is new.", "questions": {"topic": QUESTIONS["topic"]}}
        trace = http(f"{server.url}/v1/systemone", body)[2]["x_trace"]
        state = stub.CountTokens(yes_no(body["state"])).state_tokens
    resumes = served.resumable_depth_percent >= DEPTH
    assert resumes == (model.name == "qwen3")
    # What the probe read is lost, apart from the tokens that the escalation goes on with.
    resumed = state - trace["cached_tokens"] if resumes else 0
    assert trace["probe"] == {"probed": 0, "escalated": 1, "saved_tokens": (resumed - state) / 2}
