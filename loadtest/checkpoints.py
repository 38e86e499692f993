"""Writes the same random weights for Canvass and for llama.cpp."""

import json
import os
from pathlib import Path
from typing import Any

import torch

from loadtest.shapes import ATTENTION_INTERVAL, CONV_TAPS, Shape

CONTEXT = 40960
ROPE_THETA = 1e6
EPSILON = 1e-6
HYBRID_ROPE_SHARE = 0.25


def random_weights(shape: Shape, dtype: str) -> dict[str, Any]:
    torch.manual_seed(0)
    kind = torch.float32 if dtype == "f32" else torch.bfloat16

    def matrix(*size: int) -> Any:
        return (torch.randn(size) * 0.02).to(kind)

    def norm(size: int, offset: bool = shape.hybrid) -> Any:
        return torch.randn(size) * 0.1 + (0 if offset else 1)

    weights = {
        "model.embed_tokens.weight": matrix(shape.vocabulary, shape.hidden),
        "model.norm.weight": norm(shape.hidden),
    }
    for i in range(shape.layers):
        own = {f"{name}.weight": matrix(*size) for name, size in shape.matrices(i).items()}
        own |= {f"{n}_layernorm.weight": norm(shape.hidden) for n in ("input", "post_attention")}
        if shape.experts:
            own["mlp.experts.gate_up_proj"] = matrix(shape.experts, 2 * shape.width, shape.hidden)
            own["mlp.experts.down_proj"] = matrix(shape.experts, shape.hidden, shape.width)
        if shape.recurrent(i):
            own |= {
                "linear_attn.conv1d.weight": torch.randn(shape.delta_channels, 1, CONV_TAPS) * 0.5,
                "linear_attn.norm.weight": norm(shape.delta_dim, offset=False),
                "linear_attn.A_log": torch.linspace(-6, 1, shape.delta_heads),
                "linear_attn.dt_bias": torch.randn(shape.delta_heads) * 0.1,
            }
        else:
            own |= {f"self_attn.{name}_norm.weight": norm(shape.head_dim) for name in "qk"}
        weights |= {f"model.layers.{i}.{name}": tensor for name, tensor in own.items()}
    return weights


def save_tensors(tensors: dict[str, Any], path: Path) -> None:
    """Writes a safetensors file with torch alone, straight from whatever device they are on."""
    entries, size = {}, 0
    for name, tensor in tensors.items():
        kind = "F32" if tensor.dtype == torch.float32 else "BF16"
        offsets = [size, size := size + tensor.nbytes]
        entries[name] = {"dtype": kind, "shape": list(tensor.shape), "data_offsets": offsets}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    start = path.write_bytes(len(header).to_bytes(8, "little") + header)
    os.truncate(path, start + size)  # If torch has to extend a file, it clears the first byte.
    file = torch.from_file(str(path), True, start + size, dtype=torch.uint8, device="cpu")
    for tensor in tensors.values():
        file[start : (start := start + tensor.nbytes)].copy_(tensor.flatten().view(torch.uint8))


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
    if shape.hybrid:
        config |= {
            "model_type": "qwen3_5_text",
            "partial_rotary_factor": HYBRID_ROPE_SHARE,
            "full_attention_interval": ATTENTION_INTERVAL,
            "linear_conv_kernel_dim": CONV_TAPS,
            "linear_num_key_heads": shape.delta_key_heads or shape.delta_heads,
            "linear_num_value_heads": shape.delta_heads,
            "linear_key_head_dim": shape.delta_dim,
            "linear_value_head_dim": shape.delta_dim,
        }
    if shape.experts:
        config |= {
            "model_type": "qwen3_5_moe_text",
            "num_experts": shape.experts,
            "num_experts_per_tok": shape.chosen,
            "moe_intermediate_size": shape.width,
            "shared_expert_intermediate_size": shape.width,
        }
    (folder / "config.json").write_text(json.dumps(config))
    # Prompts are sent as token ids, so the tokenizer only has to pass the worker's check.
    tokenizer = {"pre_tokenizer": {"type": "ByteLevel"}, "model": {"vocab": {}, "merges": []}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_tensors(weights, folder / "model.safetensors")


def with_tiled_heads(shape: Shape, name: str, tensor: Any) -> Any:
    """llama.cpp takes the value heads that share a key head in turns, and not side by side."""
    if "linear_attn" not in name or name.endswith("norm.weight"):
        return tensor
    axis = 1 if "out_proj" in name else 0
    count = min(tensor.shape[axis], shape.delta_heads * shape.delta_dim)
    keys, values = tensor.transpose(0, axis).split([tensor.shape[axis] - count, count])
    heads = values.unflatten(0, (shape.delta_key_heads or shape.delta_heads, -1))
    tiled = heads.unflatten(1, (-1, count // shape.delta_heads)).transpose(0, 1).flatten(0, 2)
    return torch.cat([keys, tiled]).transpose(0, axis).contiguous()


def as_gguf_hybrid(name: str, tensor: Any) -> tuple[str, Any]:
    """llama.cpp stores a few of a hybrid's tensors in the form in which it uses them."""
    if name.endswith("A_log"):
        return name, -tensor.exp()
    if name.endswith("conv1d.weight"):
        return name, tensor.squeeze(1)
    if name.endswith("norm.weight") and "linear_attn" not in name:
        return name, tensor + 1
    return name.replace("dt_bias", "dt_proj.bias"), tensor


def write_gguf(shape: Shape, weights: dict[str, Any], path: Path, q8: bool) -> None:
    """Its vocabulary is of placeholders, since prompts are sent as token ids."""
    import gguf

    architecture = gguf.MODEL_ARCH.QWEN35 if shape.hybrid else gguf.MODEL_ARCH.QWEN3
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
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
    writer.add_tokenizer_model("llama")
    spellings = [f"<0x{i:02X}>" if i < 256 else f"t{i}" for i in range(shape.vocabulary)]
    writer.add_token_list(spellings)
    writer.add_add_bos_token(False)
    if shape.hybrid:
        writer.add_rope_dimension_count(int(shape.head_dim * HYBRID_ROPE_SHARE))
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_full_attention_interval(ATTENTION_INTERVAL)
        writer.add_ssm_conv_kernel(CONV_TAPS)
        writer.add_ssm_state_size(shape.delta_dim)
        writer.add_ssm_group_count(shape.delta_key_heads or shape.delta_heads)
        writer.add_ssm_time_step_rank(shape.delta_heads)
        writer.add_ssm_inner_size(shape.delta_heads * shape.delta_dim)
        weights = dict(as_gguf_hybrid(k, with_tiled_heads(shape, k, v)) for k, v in weights.items())
    names = gguf.get_tensor_name_map(architecture, shape.layers)
    for name, tensor in weights.items():
        renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if q8 and tensor.dtype == torch.bfloat16:
            kind = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(renamed, gguf.quantize(tensor.float().numpy(), kind), raw_dtype=kind)
        elif tensor.dtype == torch.bfloat16:
            bits = tensor.view(torch.int16).numpy()
            writer.add_tensor(renamed, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(renamed, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
