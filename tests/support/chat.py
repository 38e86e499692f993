"""Small trained tokenizers with each family's pipeline, and chat templates like the published."""

import functools
import json

import tokenizers
from tokenizers import decoders, normalizers, pre_tokenizers, processors

from loadtest.processes import ROOT

CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\\n' }}"
)
THINKING = CHATML + (
    "{% if enable_thinking is false %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
)
HEADERS = (
    "{{ bos_token }}{% for m in messages %}"
    "{{ '<|start_header_id|>' + m.role + '<|end_header_id|>\\n\\n' }}"
    "{% if loop.first %}"
    "{{ 'Cutting Knowledge Date: December 2023\\nToday Date: 26 Jul 2024\\n\\n' }}{% endif %}"
    "{{ m.content + '<|eot_id|>' }}{% endfor %}"
    "{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}"
)
GEMMA3 = (
    "{{ bos_token + '<start_of_turn>user\\n' + messages | join('\\n\\n', 'content') }}"
    "{{ '<end_of_turn>\\n<start_of_turn>model\\n' }}"
)
# It speaks of the thought channel for earlier turns, but opens none for the reply.
GEMMA4_SMALL = (
    "{{ bos_token }}{% for m in messages %}{{ '<|turn>' + m.role + '\\n' }}"
    "{% if m.reasoning %}{{ '<|channel>thought\\n<channel|>' }}{% endif %}"
    "{{ m.content + '<turn|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|turn>model\\n' }}{% endif %}"
)
GEMMA4 = (
    GEMMA4_SMALL + "{% if not enable_thinking %}{{ '<|channel>thought\\n<channel|>' }}{% endif %}"
)
MISTRAL = (
    "{{ bos_token + '[SYSTEM_PROMPT]' + messages[0].content + '[/SYSTEM_PROMPT]' }}"
    "{{ '[INST]' + messages[1].content + '[/INST]' }}"
)

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = {
    "llama3": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*"],
    "qwen": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}", r" ?[^\s\p{L}\p{N}]+[\r\n]*"],
    "qwen3.5": [CONTRACTIONS, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"],
    "tekken": [
        f"{LEAD}{UPPER}*{LOWER}+",
        f"{LEAD}{UPPER}+{LOWER}*",
        r"\p{N}",
        r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
    ],
}
# The first of a style in START_TOKENS begins every sequence.
CONTROL_TOKENS = {
    "llama3": "<|begin_of_text|> <|start_header_id|> <|end_header_id|> <|eot_id|>",
    "qwen": "<|im_start|> <|im_end|>",
    "qwen3.5": "<|im_start|> <|im_end|>",
    "tekken": "<s> [INST] [/INST] [SYSTEM_PROMPT] [/SYSTEM_PROMPT]",
    "gemma": "<bos> <start_of_turn> <end_of_turn> <|turn> <turn|> <|channel> <channel|>",
}
START_TOKENS = {style: CONTROL_TOKENS[style].split()[0] for style in ("llama3", "tekken", "gemma")}


def train(tokenizer, **settings):
    extra = 'Yes yes No no option "a". """\n\n café 東京 привет 2024 😀😀\n        x'
    trainer = tokenizers.trainers.BpeTrainer(show_progress=False, **settings)
    tokenizer.train_from_iterator([(ROOT / "LICENSE").read_text(), *[extra] * 20], trainer)


def over_bytes(style):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=style in START_TOKENS))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(
                tokenizers.Regex("|".join([*PATTERNS[style], SPACES])), "isolated"
            ),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, vocab_size=1500, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    return tokenizer


def over_characters():
    """Like SentencePiece, it splits words while it learns and not afterwards."""
    learner = tokenizers.Tokenizer(tokenizers.models.BPE())
    learner.normalizer = normalizers.Replace(" ", "▁")
    learner.pre_tokenizer = pre_tokenizers.Split(
        tokenizers.Regex(r"▁?\p{L}+|▁+|\n+|\d"), "isolated"
    )
    train(learner, vocab_size=1250)
    learnt = json.loads(learner.to_str())["model"]
    names = [f"<0x{byte:02X}>" for byte in range(256)] + list(learnt["vocab"])
    merges = [tuple(pair) for pair in learnt["merges"]]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({name: i for i, name in enumerate(names)}, merges, byte_fallback=True)
    )
    tokenizer.normalizer = learner.normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps)
    blanks = ["\n", "\n\n", "\n\n\n", "\t\t", "▁▁"]
    tokenizer.add_tokens([tokenizers.AddedToken(blank, normalized=False) for blank in blanks])
    return tokenizer


@functools.cache
def train_tokenizer(style):
    tokenizer = over_characters() if style == "gemma" else over_bytes(style)
    tokenizer.add_special_tokens(CONTROL_TOKENS[style].split())
    if start := START_TOKENS.get(style):
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{start} $A", special_tokens=[(start, tokenizer.token_to_id(start))]
        )
    else:
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.add_tokens(
            [tokenizers.AddedToken(t, normalized=False) for t in ("<think>", "</think>")]
        )
    return tokenizer
