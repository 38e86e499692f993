"""The whole service against `transformers`."""

import platform

import pytest

from tests.oracle.reference import Reference
from tests.support import models
from tests.support.client import ask, generate, probabilities
from tests.support.processes import run_server
from tests.support.variants import VARIANTS

REQUEST = {
    "state": {"sensor": "greenhouse 2 (café)", "readings": [39, 40.5], "note": "Vent stuck shut"},
    "questions": {
        "hot": {"type": "noul", "instructions": "Is it too hot for tomatoes?"},
        "urgent": {"type": "noul", "criteria": {"true": "Act now", "false": {"wait": "a day"}}},
        "act": {
            "type": "choice",
            "instructions": "What next?",
            "criteria": {"wait": None, "send staff": "Now", "send": None, 'say "no"': ["Refuse"]},
        },
        "risk": {"type": "score", "instructions": "Risk", "criteria": ["none", "some", "severe"]},
    },
}


def largest_error(server, expected, request=REQUEST):
    """Over both strategies, the first on a new state and the second on a cached one."""
    errors = []
    for strategy in ("single_pass", "fork_kv"):
        actual = probabilities(ask(server, request, "--strategy", strategy))
        assert actual.keys() == expected.keys()
        errors += [abs(actual[key] - p) for key, p in expected.items()]
    print(f"largest error: {max(errors):.1e}")
    return max(errors)


@pytest.mark.parametrize("variant", VARIANTS)
def test_tiny_random_model(variant, tmp_path):
    folder = models.make_tiny(variant, tmp_path, max_shard_size="200KB")
    assert len(list(folder.glob("*.safetensors"))) > 1
    reference = Reference(folder)
    with run_server(f"--model={folder}", "--dtype=f32", "--threads=1") as server:
        assert largest_error(server, reference.probabilities(REQUEST)) < 1e-4
        expected = reference.greedy("Is the vent stuck?", 24)  # Past the window.
        for _ in ("new", "cached"):
            assert (
                generate(server, prompt="Is the vent stuck?", max_new_tokens=24)["tokens"]
                == expected
            )


@pytest.mark.parametrize("flag", ["--pass-tokens=37", "--plain-kernels"])
def test_other_settings(tiny_model, flag):
    with run_server(f"--model={tiny_model}", "--dtype=f32", flag) as server:
        assert largest_error(server, Reference(tiny_model).probabilities(REQUEST)) < 1e-4


def test_a_long_state_and_many_options_and_levels(server, tiny_model):
    options = dict.fromkeys(f"room {i}" for i in range(40))
    request = {
        "state": "The vent is stuck. " * 120 + "Help.",
        "questions": {
            "room": {"type": "choice", "criteria": options},
            "heat": {"type": "score", "criteria": list("abcdefghij")},
        },
    }
    assert largest_error(server, Reference(tiny_model).probabilities(request), request) < 1e-4


@pytest.mark.parametrize(
    "model", [*models.REAL_MODELS, "Qwen/Qwen3.5-0.8B", "google/gemma-3-270m-it"]
)
def test_published_checkpoint(model):
    """The questions are vague, since a sure answer would hide an error in the logits."""
    request = {
        "state": "Vent stuck",
        "questions": {
            "open": {"type": "noul", "instructions": "Is it open?"},
            "risk": {"type": "score", "criteria": ["low", "some", "high"]},
        },
        "x_options": {"uncalibrated": True},
    }
    folder = models.download_all(model)
    expected = Reference(folder).probabilities(request)
    assert any(0.05 < p < 0.95 for p in expected.values())
    with run_server(f"--model={folder}", "--dtype=f32") as server:
        assert largest_error(server, expected, request) < 1e-4


@pytest.fixture(scope="module")
def real_model_answers():
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    return Reference(models.download(models.SMALLEST_REAL_MODEL, *files)).probabilities(REQUEST)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-4), ("bf16", 5e-2), ("int8", 0.1)])
def test_real_model(real_model_answers, dtype, tolerance):
    flags = [f"--model={models.SMALLEST_REAL_MODEL}", f"--dtype={dtype}"]
    with run_server(*flags) as server:
        together = probabilities(ask(server, REQUEST))
        error = largest_error(server, real_model_answers)
    print(f"error: {error:.1e}")
    assert error < tolerance

    alone = {}
    with run_server(*flags, "--pass-tokens=13", "--threads=1") as server:
        for name, question in REQUEST["questions"].items():
            request = REQUEST | {"questions": {name: question}}
            alone |= probabilities(ask(server, request, "--strategy=fork_kv"))
    has_identical_bits = platform.machine() == "x86_64"
    assert alone == (together if has_identical_bits else pytest.approx(together, abs=tolerance))


def test_real_model_generates_the_same_tokens_and_stops():
    reference = Reference(models.download_all(models.SMALLEST_REAL_MODEL))
    prompt = "What is the capital of Japan?"
    expected = reference.greedy(prompt, 60)
    with run_server(f"--model={models.SMALLEST_REAL_MODEL}", "--dtype=f32") as server:
        reply = generate(server, prompt=prompt, max_new_tokens=60)
    assert reply["tokens"] == expected
    assert reply["text"] == reference.tokenizer.decode(expected, skip_special_tokens=True)
    assert (reply["finish_reason"], reply["nfe"]) == ("stop", len(expected))
