"""Small trained tokenizers with each family's pipeline, and chat templates like the published."""

import functools
import json

import tokenizers
from tokenizers import decoders, normalizers, pre_tokenizers, processors

from tests.support.processes import ROOT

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

GRANITE = (
    "{% for m in messages %}<|start_of_role|>{{ m.role }}<|end_of_role|>{{ m.content }}"
    "<|end_of_text|>\n{% endfor %}<|start_of_role|>assistant<|end_of_role|>"
)
# It refuses a system turn, its markers are plain text, and a space comes before the reply.
INSTRUCT = (
    "{{ bos_token }}{% for m in messages %}"
    "{% if m.role == 'system' %}{{ raise_exception('no system turn') }}"
    "{% elif m.role == 'user' %}[Q] {{ m.content | trim }} [/Q]"
    "{% else %} {{ m.content }}</s>{% endif %}{% endfor %}"
)
# In PHI the line breaks after the markers belong to their tokens. In TULU only the first token is
# an added one, and the line break after the message may merge with it.
PHI = (
    "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|end|>\n{% endfor %}<|assistant|>\n\n"
)
TULU = "{{ '<|endoftext|>' }}" + PHI.replace("<|end|>", "")

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = {
    "llama3": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*"],
    "qwen": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}", r" ?[^\s\p{L}\p{N}]+[\r\n]*"],
    "qwen3.5": [CONTRACTIONS, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"],
    "cl100k": [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*"],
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
    "cl100k": "<|endoftext|> <|start_of_role|> <|end_of_role|> <|end_of_text|>",
    "metaspace": "<s> </s>",
    "prepend": "<s> <|system|> <|user|> <|assistant|> <|end|>",
}
OVER_CHARACTERS = ("gemma", "metaspace", "prepend")
START_TOKENS = {s: CONTROL_TOKENS[s].split()[0] for s in ("llama3", "tekken", *OVER_CHARACTERS)}


def train(tokenizer, **settings):
    extra = 'Yes yes No no option "a". """\n\n café 東京 привет 2024 😀😀\n        x'
    trainer = tokenizers.trainers.BpeTrainer(show_progress=False, **settings)
    tokenizer.train_from_iterator([(ROOT / "LICENSE").read_text(), *[extra] * 20], trainer)


def over_bytes(style):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=style in START_TOKENS))
    words = tokenizers.Regex("|".join([*PATTERNS[style], SPACES]))
    behaviour = ("removed", True) if style == "cl100k" else ("isolated", False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(words, *behaviour),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, vocab_size=1500, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    return tokenizer


def over_characters(style):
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
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps)
    if style == "metaspace":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        return tokenizer
    if style == "prepend":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), learner.normalizer])
        return tokenizer
    tokenizer.normalizer = learner.normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    blanks = ["\n", "\n\n", "\n\n\n", "\t\t", "▁▁"]
    tokenizer.add_tokens([tokenizers.AddedToken(blank, normalized=False) for blank in blanks])
    return tokenizer


@functools.cache
def train_tokenizer(style):
    tokenizer = over_characters(style) if style in OVER_CHARACTERS else over_bytes(style)
    tokenizer.add_special_tokens(
        [
            tokenizers.AddedToken(name, normalized=False, rstrip=style == "prepend" and "|" in name)
            for name in CONTROL_TOKENS[style].split()
        ]
    )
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
