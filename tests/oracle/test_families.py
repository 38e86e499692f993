"""Every family's engine against `transformers`, on trees built to reach the awkward cases."""

import json
import random

import pytest
import safetensors.torch
import torch

from tests.support import models
from tests.support.client import probe
from tests.support.variants import END_TOKEN, SIZES, VARIANTS

LABELS = list(range(100, 124))
STATE, SHARED = (
    150,
    110,
)  # Both exceed the window, YaRN's original length and the snapshot interval.
# (parent, tokens), after the state. Some are shorter than the convolution, also one below another,
# and some are longer than the window.
BRANCHES = [(0, 1), (1, 1), (2, 2), (3, 30), (1, 5), (0, 2), (0, 45), (7, 1), (7, 23), (0, 9)]


def trees():
    """A new state, the same again, and one that parts from it in the middle."""
    generator = random.Random(0)

    def tokens(count):
        return generator.choices(range(SIZES["vocab_size"]), k=count)

    def tree(state):
        nodes = [{"parent": p, "tokens": tokens(n), "labels": LABELS} for p, n in BRANCHES]
        return [{"parent": -1, "tokens": state, "labels": []}, *nodes]

    state = tokens(STATE)
    state[-2] = state[SHARED - 1] = END_TOKEN  # Where n-grams are cut.
    return [tree(state), tree(state), tree(state[:SHARED] + tokens(17))]


@torch.no_grad()
def expected_logits(model, tree):
    """From one ordinary run for each leaf."""
    prompts = []
    for node in tree:
        prompts.append((prompts[node["parent"]] if prompts else []) + node["tokens"])
    logits = {}
    for index in reversed(range(1, len(tree))):
        if index not in logits:
            rows = model(torch.tensor([prompts[index]]), use_cache=False).logits[0]
            while index > 0:
                logits[index] = rows[len(prompts[index]) - 1, LABELS]
                index = tree[index]["parent"]
    return torch.cat([logits[index] for index in range(1, len(tree))])


def run(folder, **choices):
    """The results for trees() under each combination of settings."""
    runs = [{"dtype": "f32", "plain": False, "pass_tokens": 1024, "strategy": "single_pass"}]
    for key, values in choices.items():
        runs = [settings | {key: value} for settings in runs for value in values]
    return probe("engine", folder, [settings | {"trees": trees()} for settings in runs])


def logits_of(results):
    return torch.tensor([result["logits"] for result in results])


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits(variant, tmp_path):
    folder = models.make_tiny(variant, tmp_path)
    model = models.load(folder)
    expected = torch.stack([expected_logits(model, tree) for tree in trees()])
    recurrent = "linear_num_key_heads" in VARIANTS[variant].settings
    errors = []
    for results in run(
        folder, strategy=["single_pass", "fork_kv"], plain=[False, True], pass_tokens=[1024, 29]
    ):
        errors.append((logits_of(results) - expected).abs().max().item())
        new, again, parted = (result["cached_tokens"] for result in results)
        assert new == 0 and again >= STATE
        assert (parted == 64) if recurrent else (parted >= SHARED)
    print(f"largest error: {max(errors):.1e}, in logits of about {expected.std():.1f}")
    assert max(errors) < 1e-4

    # The median, since rounding may send a token to another expert.
    for results in run(folder, dtype=["bf16"], plain=[False, True]):
        assert (logits_of(results) - expected).abs().median() < 0.05 * expected.std()


def older_rope(config):
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")


def older_qwen3_next(config):
    config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]
    config |= {"full_attention_interval": 4, "partial_rotary_factor": 0.25, "rope_scaling": None}
    del config["layer_types"]


def older_gemma3(config):
    text = config["text_config"]
    ropes = text.pop("rope_parameters")
    text["rope_local_base_freq"] = ropes["sliding_attention"]["rope_theta"]
    text["rope_theta"] = ropes["full_attention"].pop("rope_theta")
    text |= {"rope_scaling": ropes["full_attention"], "sliding_window_pattern": 3}
    for key in ("layer_types", "hidden_activation", "rms_norm_eps", "tie_word_embeddings"):
        del text[key]


def older_gemma4(config):
    del config["per_layer_config"]
    config |= {"global_head_dim": 32, "num_global_key_value_heads": 1}


def older_sparse_attention(config):
    types = config["text_config"]["layer_types"]
    types[1::2] = ["qwen_sparse_attention"] * 2


def older_phi3(config):
    older_rope(config)
    rope = config["rope_scaling"]
    config["partial_rotary_factor"] = rope.pop("partial_rotary_factor")
    config["rope_scaling"] = {"type": "su"} | {k: rope[k] for k in ("short_factor", "long_factor")}


@pytest.mark.parametrize(
    ("variant", "respell"),
    [
        ("llama3", older_rope),
        ("qwen3-moe", older_rope),
        ("qwen3-next", older_qwen3_next),
        ("gemma3-multimodal", older_gemma3),
        ("gemma4-moe", older_gemma4),
        ("qwen3.8-flash-next", older_sparse_attention),
        ("phi3", older_phi3),
    ],
)
def test_older_spellings_of_the_configuration(variant, respell, tmp_path):
    folder = models.make_tiny(variant, tmp_path)
    expected = run(folder)
    config = json.loads((folder / "config.json").read_text())
    respell(config)
    (folder / "config.json").write_text(json.dumps(config))
    assert run(folder) == expected


@pytest.mark.parametrize(
    "variant", ["qwen3-moe", "qwen3.8-flash-next", "ministral3", "mixtral", "granite-moe"]
)
def test_the_other_layout_of_the_tensors(variant, tmp_path):
    """Stacked experts, an n-gram table in one piece, and the newer multimodal prefix."""
    published = models.make_tiny(variant, tmp_path / "published")
    other = models.make_tiny(variant, tmp_path / "other", save_original_format=False)
    names = [
        safetensors.torch.load_file(f / "model.safetensors").keys() for f in (published, other)
    ]
    assert names[0] != names[1]
    assert run(other) == run(published)


def repeated_prefix(name, tensor):
    return name.replace("language_model.", "language_model." * 3), tensor


def transposed_experts(name, tensor):
    return name, tensor.mT.contiguous() if ".experts." in name else tensor


@pytest.mark.parametrize(
    ("variant", "change"), [("qwen3.5", repeated_prefix), ("qwen3-vl-moe", transposed_experts)]
)
def test_other_ways_in_which_tensors_are_published(variant, change, tmp_path):
    path = models.make_tiny(variant, tmp_path) / "model.safetensors"
    expected, before = run(tmp_path), path.read_bytes()
    safetensors.torch.save_file(
        dict(change(*item) for item in safetensors.torch.load(before).items()), path
    )
    assert path.read_bytes() != before
    assert run(tmp_path) == expected
