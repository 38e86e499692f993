"""Asking on a canvas, as a caller does."""

import json
import shutil

import pytest

from tests.support import diffusion
from tests.support.client import (
    ask,
    assert_fails,
    canvass,
    connect,
    http,
    metric,
    probabilities,
    yes_no,
)
from tests.support.processes import run_server

JOINT = {"strategy": "diffusion_canvas", "consistency": "joint"}


def request(questions=3, state="The parcel is late.", **options):
    asked = {f"q{i}": {"type": "noul", "instructions": f"Is it {i}?"} for i in range(questions)}
    return {"state": state, "questions": asked, "x_options": options}


def refusal(server, body):
    status, _, reply = http(f"{server.url}/v1/systemone", body)
    assert status in (400, 422), reply
    return str(reply)


@pytest.fixture
def nemotron(diffusion_server):
    return diffusion_server("nemotron")


@pytest.mark.parametrize(
    ("consistency", "canvases"),
    [("exact", set()), ("isolated", {"isolated"}), ("joint", {"isolated", "joint"})],
)
def test_the_consistency_decides_the_candidates(nemotron, consistency, canvases):
    candidates = ask(nemotron, request(consistency=consistency))["x_trace"]["candidates"]
    assert {c["consistency"] for c in candidates if c["strategy"] == "diffusion_canvas"} == canvases
    assert len(candidates) == 2 + len(canvases)


def test_only_a_joint_answer_moves_with_the_other_questions(nemotron):
    def first(questions, **options):
        return ask(nemotron, request(questions, **options))["answers"]["q0"]["noul"]

    isolated = {"strategy": "diffusion_canvas"}
    assert first(1, **isolated) == pytest.approx(first(5, **isolated), abs=1e-4)
    assert first(1, **JOINT) != pytest.approx(first(5, **JOINT), abs=1e-3)


@pytest.mark.parametrize("name", ["nemotron", "sdar"])
def test_repeated_questions_are_cached_across_states(diffusion_server, name):
    server = diffusion_server(name)
    before = metric(server, "strategy_choices_total", strategy="diffusion_canvas/joint")
    new, repeated = (ask(server, request(40, state, **JOINT)) for state in ("One.", "Another."))
    assert new["x_trace"]["strategy"] == "diffusion_canvas"
    assert repeated["usage"]["input_tokens"] - repeated["x_trace"]["cached_tokens"] < 100 + 5 * 40
    assert new["usage"]["input_tokens"] - new["x_trace"]["cached_tokens"] > 15 * 40
    assert metric(server, "strategy_choices_total", strategy="diffusion_canvas/joint") == before + 2


def test_a_stream_agrees_with_one_call(denoiser_named):
    model = f"--model={denoiser_named('diffusion-gemma').folder}"
    with run_server(model, "--dtype=f32", "--pass-tokens=6") as server, connect(server) as stub:
        for consistency in ("CONSISTENCY_EXACT", "CONSISTENCY_JOINT"):
            options = {
                "strategy": "STRATEGY_DIFFUSION_CANVAS",
                "consistency": consistency,
                "draws": 3,
            }
            asked = yes_no("Late.", 14, options=options)
            whole = {a.id: a.yes_no.probability for a in stub.Answer(asked).answers}
            streamed = [a for part in stub.AnswerStream(asked) for a in part.answers]
            assert len(streamed) == 14
            assert {a.id: a.yes_no.probability for a in streamed} == pytest.approx(whole, abs=1e-4)


def test_the_seed_and_the_draws_decide_the_noise(diffusion_server):
    server = diffusion_server("diffusion-gemma")
    first, again, other = (probabilities(ask(server, request(seed=s))) for s in (1, 1, 2))
    assert first == pytest.approx(again, abs=1e-4)
    assert first != pytest.approx(other, abs=1e-3)
    assert "x_standard_error" not in ask(server, request(draws=1))["answers"]["q0"]


def test_many_options_fall_back_on_isolated_canvases(nemotron):
    body = request(0, **JOINT)
    body["questions"] = {"room": {"type": "choice", "criteria": dict.fromkeys(map(str, range(27)))}}
    assert ask(nemotron, body)["x_trace"]["consistency"] == "isolated"
    body["x_options"] = JOINT | {"layout": "questions_first"}
    assert "has 27 options, and a joint canvas takes up to 26" in refusal(nemotron, body)


@pytest.mark.parametrize("name", ["nemotron", "mdlm"])
def test_a_question_with_one_outcome_takes_no_slot(diffusion_server, name):
    body = request(0, **JOINT) | {"questions": {"one": {"type": "choice", "criteria": {"a": None}}}}
    assert probabilities(ask(diffusion_server(name), body)) == {("one", "a"): 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "diffusion_canvas", "consistency": "exact"}, "(with consistency isolated)"),
        ({"steps": 2, "consistency": "joint", "strategy": "fork_kv"}, "needs a joint canvas"),
        (JOINT | {"steps": 257}, "steps must be from 1 to 256, not 257"),
        (JOINT | {"steps": -1}, "steps must be from 1 to 256, not -1"),
        (JOINT | {"steps": 1.5}, "x_options.steps must be an integer"),
        ({"draws": 2}, "draws needs a model whose noise is random tokens"),
        ({"seed": -1}, "x_options.seed must be an integer from 0 up"),
        ({"layout": "sideways"}, "layout must be state_first or questions_first"),
    ],
)
def test_impossible_options(nemotron, options, message):
    assert message in refusal(nemotron, request(**options))


def test_a_mode_that_the_model_lacks(server, diffusion_server):
    for options in (JOINT, {"consistency": "joint", "steps": 2}):
        assert "has no diffusion mode" in refusal(server, request(**options))
    assert ask(server, request(consistency="joint"))["x_trace"]["consistency"] == "exact"
    message = refusal(diffusion_server("sdar"), request(strategy="fork_kv"))
    assert "cannot run the strategy fork_kv; it can run diffusion_canvas" in message


def test_flags_give_a_tuned_causal_model_its_canvas(tiny_model):
    flags = ["--diffusion=causal_prefix", "--mask-id=9", "--strategy=diffusion_canvas"]
    done = canvass("ask", "-", "--json", "--model", tiny_model, *flags, stdin=json.dumps(request()))
    assert len(json.loads(done.stdout)["x_trace"]["candidates"]) == 3


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("bd3lm", [], "give --diffusion block_causal for BD3LM"),
        ("bd3lm", ["--diffusion=none"], "has no causal mode"),
        ("nemotron", ["--mask-id=1536"], "the mask id is 1536, but the model has only 1536 tokens"),
        ("nemotron", ["--diffusion-block=1"], "it must be from 2 to 256"),
        ("diffusion-gemma", ["--mask-id=5"], "takes no --mask-id"),
        (None, ["--mask-id=5"], "need a diffusion model"),
        (None, ["--diffusion=causal_prefix"], "names no mask token; give --mask-id"),
    ],
)
def test_impossible_flags(name, flags, message, denoiser_named, tiny_model, tmp_path):
    folder = shutil.copytree(
        denoiser_named(name).folder if name else tiny_model, tmp_path / "model-bd3lm"
    )
    assert_fails(canvass("ask", "--state=x", "--yes-no=y", "--model", folder, *flags), message)


def test_a_block_is_not_guessed_from_the_models_name(denoiser_named, tmp_path):
    folder = shutil.copytree(denoiser_named("sdar").folder, tmp_path / "SDAR-Chat-b32")
    diffusion.edit_json(folder / "config.json", block_size=None)
    done = canvass("ask", "--state=x", "--yes-no=y", "--model", folder)
    assert_fails(done, "give --diffusion-block")


def test_auto_changes_strategy_where_the_profile_says(denoiser_named, tmp_path):
    """On a stored profile whose costs are made up, so that no timing decides the outcome."""
    flags = [f"--model={denoiser_named('nemotron').folder}", f"--profile-dir={tmp_path}"]
    svg = tmp_path / "crossovers.svg"
    done = canvass("profile", *flags, "--seconds=1", f"--svg={svg}")
    assert "Joint, known questions, state of 32" in done.stdout
    assert "diffusion_canvas/joint" in svg.read_text()
    [stored] = tmp_path.glob("*.json")
    profile = json.loads(stored.read_text())
    assert len({timing["strategy"] for timing in profile["timings"]}) == 4
    for cost, (base, each) in zip(
        profile["strategies"], [(1, 10), (2, 20), (50, 5), (200, 0)], strict=True
    ):
        cost["ms_per"] = dict.fromkeys(cost["ms_per"], 0) | {"request": base, "question": each}
        cost["error"] = 0
    stored.write_text(json.dumps(profile))

    with run_server(*flags) as server:
        for questions in (5, 20, 60):
            labels = {"state": "joint_32", "strategy": "diffusion_canvas"}
            isolated_from = metric(server, "crossover_questions", **labels)
            labels["strategy"] += "/joint"
            joint_from = metric(server, "crossover_questions", **labels)
            trace = ask(server, request(questions, consistency="joint"))["x_trace"]
            assert (questions > isolated_from) + (questions > joint_from) == [5, 20, 60].index(
                questions
            )
            assert trace["consistency"] == {5: "exact", 20: "isolated", 60: "joint"}[questions]
