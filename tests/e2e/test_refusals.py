"""Checkpoints of each family that cannot be run exactly are refused by name before serving."""

import functools
import json
import shutil

import pytest
import safetensors.torch
import torch

from tests.support import models
from tests.support.client import assert_fails, canvass

TEXT = "model.language_model."
NGRAMS = TEXT + "layers.0.ple.ple_embedding."


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return functools.cache(lambda name: models.make_tiny(name, tmp_path_factory.mktemp("model")))


@pytest.fixture
def folder(variant, made, tmp_path):
    return shutil.copytree(made(variant), tmp_path / "model")


def assert_refused(folder, message, *flags):
    assert_fails(canvass("serve", "--port=0", "--model", folder, *flags), message)


@pytest.mark.parametrize(
    ("variant", "changes", "message"),
    [
        ("ministral3", {"model_type": "mistral"}, 'unknown model type "mistral" inside "mistral3"'),
        ("ministral3", {"quantization_config": {"quant_method": "fp8"}}, "checkpoints (fp8)"),
        ("qwen3.5", {"rope_parameters": {"rope_type": "dynamic"}}, 'RoPE type "dynamic"'),
        ("qwen3.5", {"layer_types": ["mamba"] * 4}, 'unsupported layer type "mamba"'),
        ("qwen3.5", {"num_hidden_layers": 5}, "layer_types has 4 entries for 5 layers"),
        ("qwen3.5", {"linear_num_key_heads": 3}, "must be a multiple of linear_num_key_heads"),
        ("qwen3-moe", {"num_experts_per_tok": 6}, "num_experts_per_tok must not exceed"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention is not"),
        (
            "gemma4-small",
            {"rope_parameters": {"full_attention": {"rope_type": "longrope"}}},
            'unsupported RoPE type "longrope"',
        ),
        ("gemma4-small", {"num_kv_shared_layers": 5}, "leaves layer 1 no like layer to share"),
        ("gemma4-small", {"per_layer_config": {"0": {"skip": ["mlp"]}}}, "cannot set skip"),
    ],
)
def test_a_configuration(folder, changes, message):
    config = json.loads((folder / "config.json").read_text())
    config.get("text_config", config).update(changes)
    (folder / "config.json").write_text(json.dumps(config))
    assert_refused(folder, message)


@pytest.mark.parametrize(
    ("variant", "name", "replacement", "why"),
    [
        ("qwen3.5", TEXT + "layers.1.linear_attn.A_log", None, "is missing"),
        (
            "qwen3.5",
            TEXT + "layers.0.linear_attn.conv1d.weight",
            torch.ones(128, 4),
            "has shape [128, 4], but config.json implies [128, 1, 4]",
        ),
        ("qwen3-moe", "model.layers.2.mlp.experts.4.up_proj.weight", None, "is missing"),
        ("gemma4-moe", "model.layers.0.experts.gate_up_proj", None, "is missing"),
        ("gemma4-small", TEXT + "layers.5.layer_scalar", None, "is missing"),
        ("ministral3", "language_model.lm_head.weight", torch.ones(3), "has shape [3]"),
        (
            "ministral3",
            "language_model.model.layers.0.mlp.up_proj.weight",
            torch.ones(100, 72).to(torch.float8_e4m3fn),
            "is F8_E4M3",
        ),
        ("qwen3.8-flash-next", NGRAMS + "ngram_embedding.shard_3.weight", None, "is missing"),
        ("qwen3.8-flash-next", NGRAMS + "layer_multipliers", torch.ones(3), "is F32, not I64"),
    ],
)
def test_a_tensor(folder, name, replacement, why):
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    del tensors[name]
    if replacement is not None:
        tensors[name] = replacement
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    assert_refused(folder, f"tensor {name} {why}")


@pytest.mark.parametrize("variant", ["qwen3.5"])
def test_a_cache_without_room_for_snapshots(folder):
    assert_refused(folder, "beside 2 snapshots of", "--cache-size=20000")
