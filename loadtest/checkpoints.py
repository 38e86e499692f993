"""Writes the same random weights for Canvass and for llama.cpp."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from loadtest.shapes import Shape

CONTEXT = 40960
ROPE_THETA = 1e6
EPSILON = 1e-6


def random_weights(shape: Shape, dtype: str) -> dict[str, Any]:
    torch.manual_seed(0)
    matrices = {"model.embed_tokens": (shape.vocabulary, shape.hidden)}
    norms = {"model.norm": shape.hidden}
    for layer in (f"model.layers.{i}." for i in range(shape.layers)):
        matrices |= {layer + name: size for name, size in shape.matrices().items()}
        norms |= {layer + f"{name}_layernorm": shape.hidden for name in ("input", "post_attention")}
        norms |= {layer + f"self_attn.{name}_norm": shape.head_dim for name in "qk"}
    kind = {"bf16": torch.bfloat16, "f32": torch.float32}[dtype]
    weights = {name: (torch.randn(size) * 0.02).to(kind) for name, size in matrices.items()}
    weights |= {name: 1 + torch.randn(size) * 0.1 for name, size in norms.items()}
    return {f"{name}.weight": tensor for name, tensor in weights.items()}


def write_safetensors(shape: Shape, weights: dict[str, Any], folder: Path) -> None:
    config = {
        "model_type": "qwen3",
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.hidden,
        "intermediate_size": shape.width,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head_dim,
        "vocab_size": shape.vocabulary,
        "max_position_embeddings": CONTEXT,
        "rope_theta": ROPE_THETA,
        "rms_norm_eps": EPSILON,
        "tie_word_embeddings": True,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text("{}")  # A worker only passes it on.
    safetensors.torch.save_file(weights, folder / "model.safetensors")


def write_gguf(shape: Shape, weights: dict[str, Any], path: Path) -> None:
    import gguf

    writer = gguf.GGUFWriter(path, "qwen3")
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.width)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_dim)
    writer.add_value_length(shape.head_dim)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_context_length(CONTEXT)
    writer.add_rope_freq_base(ROPE_THETA)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, shape.layers)
    for name, tensor in weights.items():
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if tensor.dtype == torch.bfloat16:
            bits = tensor.view(torch.int16).numpy()
            writer.add_tensor(renamed, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(renamed, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
