"""Tiny random checkpoints saved by `transformers`, and real files from the hub."""

import functools
from pathlib import Path

import huggingface_hub
import pytest
import tokenizers
import torch
import transformers
from tokenizers import normalizers, pre_tokenizers, processors

from loadtest.processes import ROOT

SMALLEST_REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_POSITIONS = 4096

SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\\n' }}"
)
THINKING = "{% if enable_thinking is false %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
HEADERS = (
    "{{ bos_token }}{% for m in messages %}"
    "{{ '<|start_header_id|>' + m.role + '<|end_header_id|>\\n\\n' }}"
    "{% if loop.first %}"
    "{{ 'Cutting Knowledge Date: December 2023\\nToday Date: 26 Jul 2024\\n\\n' }}{% endif %}"
    "{{ m.content + '<|eot_id|>' }}{% endfor %}"
    "{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}"
)
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}

# name: (model type, tokenizer style, chat template, stored type, configuration)
VARIANTS = {
    "llama3": ("llama", "llama3", HEADERS, torch.bfloat16, {"rope_parameters": LLAMA3_ROPE}),
    "llama-base": (
        "llama",
        "llama3",
        None,
        torch.float16,
        {"attention_bias": True, "mlp_bias": True, "rope_parameters": LINEAR_ROPE},
    ),
    "qwen2": ("qwen2", "qwen", CHATML, torch.float32, {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", "qwen", CHATML + THINKING, torch.bfloat16, {"head_dim": 32}),
}


@functools.cache
def train_tokenizer(style):
    """A small tokenizer with the pipeline of Qwen or of Llama 3."""
    llama = style == "llama3"
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=llama))
    pattern = tokenizers.Regex(SPLIT.replace("DIGITS", r"\p{N}{1,3}" if llama else r"\p{N}"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(pattern, "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=1500, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    extra = 'Yes yes No no option "a". """\n\n café 東京 привет 2024 😀😀\n        x'
    tokenizer.train_from_iterator([(ROOT / "LICENSE").read_text(), *[extra] * 20], trainer)
    if llama:
        start = "<|begin_of_text|>"
        tokenizer.add_special_tokens(
            [start, "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
        )
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{start} $A", special_tokens=[(start, tokenizer.token_to_id(start))]
        )
    else:
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
        tokenizer.add_tokens(
            [tokenizers.AddedToken(t, normalized=False) for t in ("<think>", "</think>")]
        )
    return tokenizer


def make_tiny(variant, folder, max_shard_size="1GB"):
    model_type, style, template, dtype, settings = VARIANTS[variant]
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=1536,
        hidden_size=72,
        intermediate_size=100,
        num_hidden_layers=3,
        num_attention_heads=6,
        num_key_value_heads=2,
        max_position_embeddings=MAX_POSITIONS,
        **settings,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        # Norms and biases too: their initial 1 and 0 would hide mistakes.
        parameter.data.normal_(1 if "norm" in name else 0, 0.15)
    model.to(dtype).save_pretrained(folder, max_shard_size=max_shard_size)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=train_tokenizer(style),
        chat_template=template,
        bos_token="<|begin_of_text|>" if style == "llama3" else None,
    ).save_pretrained(folder)
    return folder


def download(model, *files):
    """The folder with these files of a real model. Skips the test if they cannot be had."""
    try:
        return [Path(huggingface_hub.hf_hub_download(model, file)) for file in files][0].parent
    except (OSError, huggingface_hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"{model} does not download here: {type(error).__name__}")
