"""Drafts change the number of passes, and nothing else."""

import collections
import random

import pytest
import scipy.stats
import torch

from tests.oracle.reference import Reference
from tests.support import models, schemas
from tests.support.client import generate, http, metric
from tests.support.processes import run_server

PROMPT = 'Copy "the Work and the License", and the Work and the License again.'


def serve(model, draft, *flags):
    return run_server(
        f"--model={model}", f"--draft-model={draft}", "--dtype=f32", "--threads=1", *flags
    )


@pytest.mark.parametrize(
    ("variant", "drafter"),
    [
        ("qwen3", "ngram"),
        ("qwen3", "model"),
        ("qwen3", "self"),
        ("qwen3.5", "ngram"),
        ("qwen3.5", "model"),
    ],
)
def test_the_tokens_are_the_same_with_drafts(variant, drafter, tmp_path):
    folder = models.make_tiny(variant, tmp_path / "target")
    reference = Reference(folder)
    expected = reference.greedy(PROMPT, 40)
    with torch.no_grad():  # A drafter that is often right, but not always.
        for parameter in reference.model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.01)
    draft = models.make_tiny(variant, tmp_path / "draft")
    reference.model.save_pretrained(draft)

    totals = collections.Counter()
    canvas = ["--diffusion=causal_prefix", "--mask-id=9"] * (drafter == "self")
    with serve(folder, draft, *canvas) as server:
        for count in (0, 4):
            reply = generate(
                server, prompt=PROMPT, max_new_tokens=40, drafter=drafter, draft_tokens=count
            )
            assert reply["tokens"] == expected
            totals.update({k: v for k, v in reply["speculation"].items() if k != "drafter"})
        for seed in range(12):
            schema = {
                "type": "array",
                "items": schemas.value(random.Random(seed), 1),
                "minItems": 4,
                "$defs": {"tree": schemas.TREE},
            }
            request = {
                "prompt": PROMPT,
                "json_schema": schema,
                "max_new_tokens": 40,
                "temperature": seed % 2,
                "seed": seed,
            }
            plain = generate(server, **request, drafter="none", forced_text=False)
            for options in ({}, {"draft_tokens": 3}, {"draft_tokens": 3, "unmasked_drafts": True}):
                reply = generate(server, **request, drafter=drafter, **options)
                assert (reply["tokens"], reply["text"]) == (plain["tokens"], plain["text"])
                assert (
                    "unmasked_drafts" in options or reply["speculation"]["refused_by_grammar"] == 0
                )
                totals.update({k: v for k, v in reply["speculation"].items() if k != "drafter"})
        assert metric(server, "draft_proposed_tokens_total") == totals["proposed"]
        for outcome in ("accepted", "refused_by_model", "refused_by_grammar"):
            assert metric(server, "draft_tokens_total", outcome=outcome) == totals[outcome] > 0


def test_under_a_schema_the_token_is_the_likeliest_that_is_allowed(server, tiny_model):
    reference = Reference(tiny_model)
    digits = [reference.encode(str(digit))[0] for digit in range(10)]
    chosen = set()
    for text in PROMPT.split():
        prompt = reference.encode(text)
        reply = generate(server, prompt_tokens=prompt, json_schema={"enum": list(range(10))})
        assert int(reply["text"]) == reference.label_logits(prompt, digits).argmax()
        chosen.add(reply["text"])
    assert len(chosen) > 2


def test_sampling_with_drafts_keeps_the_models_distribution(tiny_model, tmp_path):
    reference = Reference(tiny_model)
    prompt = reference.encode(reference.prompt(PROMPT))
    options = {
        "prompt_tokens": prompt,
        "max_new_tokens": 12,
        "temperature": 0.3,
        "ignore_eos": True,
        "draft_tokens": 3,
    }
    draft = models.make_tiny("qwen3", tmp_path)
    blurred = models.load(draft)
    with torch.no_grad():
        for parameter in blurred.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.02)
    blurred.save_pretrained(draft)
    with serve(tiny_model, draft) as server:
        replies = [generate(server, **options, seed=seed) for seed in range(150)]
    for outcome in ("accepted", "refused_by_model"):
        assert sum(reply["speculation"][outcome] for reply in replies) > 200
    tokens = torch.tensor([prompt + reply["tokens"] for reply in replies])
    with torch.no_grad():
        logits = reference.model(tokens, logits_to_keep=13).logits[:, :-1].double()

    def p_value(temperature):
        """If drawn so, the mass on likelier tokens plus a share of a token's own is uniform."""
        p = (logits / temperature).softmax(-1)
        own = p.gather(-1, tokens[:, -12:, None])
        torch.manual_seed(0)
        place = (p * (p > own)).sum(-1, keepdim=True) + own * torch.rand_like(own)
        return scipy.stats.kstest(place.flatten(), "uniform").pvalue

    assert p_value(0.3) > 0.01
    assert max(p_value(0.25), p_value(0.36)) < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drafter": "model"}, "needs a worker with --draft-model"),
        ({"drafter": "self"}, "needs a model with a diffusion mode"),
        ({"drafter": "oracle"}, "drafter must be auto, none, ngram, model or self"),
        ({"draft_tokens": 17}, "draft_tokens must be from 1 to 16"),
    ],
)
def test_impossible_drafters(server, options, message):
    status, _, reply = http(f"{server.url}/v1/generate", {"prompt": "Hi"} | options)
    assert status == 400
    assert message in reply["detail"]["message"]


def test_a_draft_model_must_have_the_same_tokens(tiny_model, tmp_path):
    with (
        pytest.raises(RuntimeError, match="the two must have the same tokenizer"),
        serve(tiny_model, models.make_tiny("gemma3", tmp_path)),
    ):
        pass
