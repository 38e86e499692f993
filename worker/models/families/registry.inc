// One line for each family: the function that reads its configuration, its `model_type`, and that
// of the multimodal model that contains it, if any.
CANVASS_FAMILY(Llama, "llama")
CANVASS_FAMILY(Qwen2, "qwen2")
CANVASS_FAMILY(Qwen3, "qwen3")
CANVASS_FAMILY(Qwen3Moe, "qwen3_moe")
CANVASS_FAMILY(Qwen3Next, "qwen3_next")
CANVASS_FAMILY(Qwen35, "qwen3_5_text", "qwen3_5")
CANVASS_FAMILY(Qwen35Moe, "qwen3_5_moe_text", "qwen3_5_moe")
CANVASS_FAMILY(Qwen4Exp, "qwen4_exp_text", "qwen4_exp")
CANVASS_FAMILY(Gemma3, "gemma3_text", "gemma3")
CANVASS_FAMILY(Gemma4, "gemma4_text", "gemma4")
CANVASS_FAMILY(Gemma4Unified, "gemma4_unified_text", "gemma4_unified")
CANVASS_FAMILY(Ministral3, "ministral3", "mistral3")
