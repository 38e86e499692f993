"""The tiny models: one or more for each family, between them using all of its options."""

from dataclasses import dataclass, field

import torch

from tests.support import chat

MAX_POSITIONS = 4096
END_TOKEN = 7


@dataclass(frozen=True)
class Variant:
    model_type: str
    tokenizer: str
    template: str | None
    settings: dict
    stored: torch.dtype = torch.bfloat16
    # The multimodal model that it is saved inside, and that model's own settings.
    wrapper: str | None = None
    wrapper_settings: dict = field(default_factory=dict)


SIZES = {
    "vocab_size": 1536,
    "hidden_size": 72,
    "intermediate_size": 100,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": MAX_POSITIONS,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}
YARN = {
    "rope_type": "yarn",
    "rope_theta": 1e3,
    "factor": MAX_POSITIONS / 64,
    "original_max_position_embeddings": 64,
}
MINISTRAL_ROPE = YARN | {"mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.3}

EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 20}
SHARED_EXPERT = EXPERTS | {"shared_expert_intermediate_size": 28}
HYBRID = {
    "head_dim": 32,
    "num_hidden_layers": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 12,
    "linear_value_head_dim": 20,
}
ENDS_RECURRENT = {"layer_types": ["linear_attention", "full_attention", *["linear_attention"] * 2]}
FLASH_NEXT = {
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.25},
    "output_gate_type": "sigmoid",
    "hc_count": 3,
    "hc_lowrank": 10,
    # With fewer heads groups would tie at a score of zero, and `topk` breaks ties as it likes.
    "indexer_n_heads": 24,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 16,
    "indexer_budget": 24,
    "indexer_compress_ratio": 4,
    "ple_layer_ids": [1, 3],
    "ple_embed_dim": 24,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 100,
    "split_ngram_parts": 4,
    "eos_token_id": END_TOKEN,
}
GEMMA = {
    "head_dim": 16,
    "sliding_window": 21,
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
}
GEMMA3 = GEMMA | {"query_pre_attn_scalar": 20}
GEMMA3_ROPE = {
    "full_attention": LINEAR_ROPE | {"rope_theta": 1e5},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e3},
}
GEMMA4 = GEMMA | {"global_head_dim": 32, "final_logit_softcapping": 3.0}
GEMMA4_SMALL = GEMMA4 | {
    "num_hidden_layers": 6,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]
    + ["sliding_attention", "full_attention", "full_attention"],
    "num_kv_shared_layers": 3,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 12,
    "vocab_size_per_layer_input": SIZES["vocab_size"],
}
GEMMA4_LARGE = GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
GEMMA4_EXPERTS = {
    "hidden_size_per_layer_input": 0,
    "enable_moe_block": True,
    "num_experts": 5,
    "top_k_experts": 2,
    "moe_intermediate_size": 20,
}

GRANITE = {
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.4,
    "attention_multiplier": 0.15,
    "logits_scaling": 2.5,
}
LOCAL_EXPERTS = {"num_local_experts": 5, "num_experts_per_tok": 2}
PHI3 = {
    "pad_token_id": None,
    "sliding_window": 40,
    "original_max_position_embeddings": MAX_POSITIONS // 4,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 1e3,
        "partial_rotary_factor": 0.5,
        "short_factor": [1.0, 1.5, 2.5],
        "long_factor": [4.0, 8.0, 16.0],
    },
}
QWEN4 = {k: v for k, v in FLASH_NEXT.items() if "ple_" not in k and "ngram" not in k}
MULTIMODAL_ROPE = {
    "head_dim": 16,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e3, "mrope_section": [4, 2, 2]},
}

TOWER = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
QWEN_TOWER = {
    "vision_config": {
        "depth": 1,
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_heads": 2,
        "patch_size": 2,
        "num_position_embeddings": 4,
        "out_hidden_size": SIZES["hidden_size"],
    }
}
TIED = {"tie_word_embeddings": True}

VARIANTS = {
    "llama3": Variant("llama", "llama3", chat.HEADERS, {"rope_parameters": LLAMA3_ROPE}),
    "llama-base": Variant(
        "llama",
        "llama3",
        None,
        {"attention_bias": True, "mlp_bias": True, "rope_parameters": LINEAR_ROPE},
        torch.float16,
    ),
    "granite": Variant("granite", "cl100k", chat.GRANITE, GRANITE | TIED),
    "granite-moe": Variant("granitemoe", "cl100k", chat.GRANITE, GRANITE | LOCAL_EXPERTS),
    "smollm3": Variant(
        "smollm3", "qwen", chat.THINKING, {"no_rope_layers": [1, 0, 1], "pad_token_id": None}
    ),
    "mistral": Variant("mistral", "metaspace", chat.INSTRUCT, {"sliding_window": 21}),
    "mistral-multimodal": Variant(
        "mistral",
        "tekken",
        chat.MISTRAL,
        {"head_dim": 32, "sliding_window": None},
        wrapper="mistral3",
        wrapper_settings={"vision_config": TOWER | {"head_dim": 8}, "tie_word_embeddings": False},
    ),
    "mixtral": Variant("mixtral", "metaspace", chat.INSTRUCT, LOCAL_EXPERTS),
    "phi3": Variant("phi3", "prepend", chat.PHI, PHI3),
    "olmo2": Variant("olmo2", "cl100k", chat.TULU, {"attention_bias": True}),
    "qwen2": Variant("qwen2", "qwen", chat.CHATML, TIED, torch.float32),
    "qwen3": Variant("qwen3", "qwen", chat.THINKING, {"head_dim": 32}),
    "qwen3-moe": Variant(
        "qwen3_moe",
        "qwen",
        chat.THINKING,
        EXPERTS | {"head_dim": 16, "mlp_only_layers": [1], "rope_parameters": YARN},
    ),
    "qwen3-next": Variant(
        "qwen3_next",
        "qwen",
        chat.CHATML,
        HYBRID | SHARED_EXPERT | {"decoder_sparse_step": 2, "attention_bias": True},
    ),
    "qwen3.5": Variant(
        "qwen3_5_text",
        "qwen3.5",
        chat.THINKING,
        HYBRID | TIED,
        wrapper="qwen3_5",
        wrapper_settings=QWEN_TOWER | TIED,
    ),
    "qwen3.5-moe": Variant(
        "qwen3_5_moe_text",
        "qwen3.5",
        chat.THINKING,
        HYBRID | SHARED_EXPERT | ENDS_RECURRENT,
        wrapper="qwen3_5_moe",
        wrapper_settings=QWEN_TOWER,
    ),
    "qwen3-vl": Variant(
        "qwen3_vl_text",
        "qwen",
        chat.CHATML,
        MULTIMODAL_ROPE,
        wrapper="qwen3_vl",
        wrapper_settings=QWEN_TOWER | TIED,
    ),
    "qwen3-vl-moe": Variant(
        "qwen3_vl_moe_text",
        "qwen",
        chat.CHATML,
        MULTIMODAL_ROPE | EXPERTS,
        wrapper="qwen3_vl_moe",
        wrapper_settings=QWEN_TOWER,
    ),
    "qwen4": Variant(
        "qwen4_text",
        "qwen3.5",
        chat.THINKING,
        HYBRID | QWEN4,
        wrapper="qwen4",
        wrapper_settings=QWEN_TOWER,
    ),
    "qwen4-moe": Variant(
        "qwen4_moe_text", "qwen3.5", chat.THINKING, HYBRID | SHARED_EXPERT | FLASH_NEXT
    ),
    "qwen3.8-flash-next": Variant(
        "qwen4_exp_text",
        "qwen3.5",
        chat.THINKING,
        HYBRID | SHARED_EXPERT | FLASH_NEXT,
        wrapper="qwen4_exp",
        wrapper_settings=QWEN_TOWER,
    ),
    "gemma3": Variant("gemma3_text", "gemma", chat.GEMMA3, GEMMA3),
    "gemma3-multimodal": Variant(
        "gemma3_text",
        "gemma",
        chat.GEMMA3,
        GEMMA3 | {"rope_parameters": GEMMA3_ROPE},
        wrapper="gemma3",
        wrapper_settings={"vision_config": TOWER},
    ),
    "gemma4-small": Variant(
        "gemma4_text", "gemma", chat.GEMMA4_SMALL, GEMMA4_SMALL, wrapper="gemma4"
    ),
    "gemma4-moe": Variant("gemma4_text", "gemma", chat.GEMMA4, GEMMA4_LARGE | GEMMA4_EXPERTS),
    "gemma4-dense": Variant(
        "gemma4_unified_text", "gemma", chat.GEMMA4, GEMMA4_LARGE, wrapper="gemma4_unified"
    ),
    "ministral3": Variant(
        "ministral3",
        "tekken",
        chat.MISTRAL,
        {"head_dim": 32, "rope_parameters": MINISTRAL_ROPE},
        wrapper="mistral3",
        wrapper_settings={"vision_config": TOWER | {"head_dim": 8}, "tie_word_embeddings": False},
    ),
}
