"""Checkpoints of each family that cannot be run exactly are refused by name before serving."""

import functools
import json
import shutil

import pytest
import safetensors.torch
import torch

from tests.support import models
from tests.support.client import assert_fails, canvass, connect
from tests.support.processes import protocol, run_server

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
        ("ministral3", {"model_type": "llama"}, 'unknown model type "llama" inside "mistral3"'),
        ("qwen2", {"architectures": ["Qwen2ForSequenceClassification"]}, "needs a language model"),
        ("phi3", {"rope_parameters": {"rope_type": "longrope"}}, "short_factor must have a number"),
        ("smollm3", {"no_rope_layers": [1]}, "no_rope_layers must have an entry for each layer"),
        ("ministral3", {"quantization_config": {"quant_method": "hqq"}}, 'is "hqq" are not'),
        ("qwen3.5", {"rope_parameters": {"rope_type": "dynamic"}}, 'RoPE type "dynamic"'),
        ("qwen3.5", {"layer_types": ["mamba"] * 4}, 'unsupported layer type "mamba"'),
        ("qwen3.5", {"num_hidden_layers": 5}, "layer_types has 4 entries for 5 layers"),
        ("qwen3.5", {"linear_num_key_heads": 3}, "must be a multiple of linear_num_key_heads"),
        ("qwen3-moe", {"num_experts_per_tok": 6}, "num_experts_per_tok must not exceed"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention is not"),
        (
            "gemma4-small",
            {"rope_parameters": {"full_attention": {"rope_type": "dynamic"}}},
            'unsupported RoPE type "dynamic"',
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
        ("mixtral", "model.layers.1.block_sparse_moe.experts.2.w3.weight", None, "is missing"),
        (
            "phi3",
            "model.layers.0.self_attn.qkv_proj.weight",
            torch.ones(72, 72),
            "has shape [72, 72], but config.json implies [120, 72]",
        ),
        ("qwen2", "score.weight", torch.ones(2, 72), "is a classifier's head"),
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
    if replacement is None:
        del tensors[name]
    else:
        tensors[name] = replacement
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    assert_refused(folder, f"tensor {name} {why}")


@pytest.mark.parametrize("variant", ["qwen3.5"])
def test_a_cache_without_room_for_snapshots(folder):
    assert_refused(folder, "beside 2 snapshots of", "--cache-size=20000")


@pytest.mark.parametrize(
    ("variant", "changes", "tokens"),
    [("qwen3-moe", {"max_position_embeddings": 64}, 4096), ("phi3", {}, 1024)],
    ids=["YaRN as Qwen's cards set it", "LongRoPE"],
)
def test_the_longest_prompt_is_the_one_that_the_rope_is_right_for(folder, changes, tokens):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with run_server(f"--model={folder}") as server, connect(server) as stub:
        listed = stub.ListModels(protocol("canvass/v1/canvass")[0].ListModelsRequest())
    assert listed.models[0].max_tokens == tokens
