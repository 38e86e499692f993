"""Token ids against the `tokenizers` library."""

import json
import random

import pytest
import tokenizers

from tests.support import chat, models
from tests.support.client import probe
from tests.support.processes import ROOT

BLOCKS = [
    (0x00, 0x7F),  # ASCII, with its control characters
    (0x80, 0x24F),  # Latin
    (0x300, 0x34E),  # Combining marks
    (0x370, 0x4FF),  # Greek and Cyrillic
    (0x5D0, 0x6FF),  # Hebrew and Arabic
    (0x900, 0x97F),  # Devanagari
    (0xE01, 0xE5B),  # Thai
    (0x1100, 0x11FF),  # Hangul jamo, which NFC joins
    (0x2000, 0x218B),  # Spaces, punctuation, fractions and numerals
    (0x3041, 0x30FF),  # Kana
    (0x4E00, 0x9FA5),  # Han
    (0xAC00, 0xD7A3),  # Hangul
    (0xFF01, 0xFF9F),  # Full-width forms
    (0x1D400, 0x1D7FF),  # Mathematical letters and digits
    (0x1F300, 0x1F64F),  # Emoji
]
FRAGMENTS = [
    *["'s", "'T", "'ll", "'ſ", "’s", "\r\n", "\u180e", "\x85", "\xa0", "\ufeff", "\U0010ffff"],
    *[
        "👩‍👩‍👧‍👦",
        "🇯🇵",
        "👍🏽",
        "e\u0301",
        "\u212b",
        "3.14159",
        "1,000,000",
        "٣٤٥",
        "https://a.b/c?d=1",
    ],
    *["<|im_start|>", "<|im_end|>", "<|im_end|", "<|endoftext|>", "<|eot_id|>", "<think>"],
    *["<bos>", "<|turn>", "[INST]", "<s>", "<0x41>", "▁", "▁▁▁", "HTTPServer", "a/\n/"],
    *["<|end|>", "<|end|>\n ", "</s>", "<|end_of_text|>"],
]


def varied_strings(count):
    generator = random.Random(0)
    sources = [(ROOT / name).read_text() for name in ("LICENSE", "worker/engine/engine.cc", "dev")]

    def piece():
        kind, length = generator.randrange(5), generator.randint(1, 12)
        if kind == 0:
            block = generator.choice(BLOCKS)
            return "".join(chr(generator.randint(*block)) for _ in range(length))
        if kind == 1:
            return generator.choice(FRAGMENTS)
        if kind == 2:
            return generator.choice(" \t\n-0a") * generator.choice([1, 2, 3, length**2])
        source = generator.choice(sources)
        start = generator.randrange(len(source))
        return source[start : start + 5 * length]

    strings = ["", " " * 100_000 + "x", "a" * 100_000, "\n " * 20_000]
    while len(strings) < count:
        strings.append("".join(piece() for _ in range(generator.randint(1, 6))))
    return strings


def assert_same_ids(path):
    strings = varied_strings(10_000)
    file = json.loads(path.read_text())
    blanks = [t for t in file["added_tokens"] if not t["content"].strip(" \t\n▁")]
    control = {token["id"] for token in file["added_tokens"] if token not in blanks}
    oracles = {
        "markup": tokenizers.Tokenizer.from_file(str(path)),
        "text": tokenizers.Tokenizer.from_str(json.dumps(file | {"added_tokens": blanks})),
    }
    ours = probe("tokenize", path, strings)
    for mode, oracle in oracles.items():
        theirs = oracle.encode_batch_fast(strings, add_special_tokens=False)
        wrong = [s for s, a, b in zip(strings, ours, theirs, strict=True) if a[mode] != b.ids]
        assert not wrong, f"{len(wrong)} differ as {mode}, such as {min(wrong, key=len)!a}"
    spelt = oracles["markup"].decode_batch([ids["markup"] for ids in ours])
    assert [ids["spelt"] for ids in ours] == spelt
    assert any(control.intersection(ids["markup"]) for ids in ours)
    assert not any(control.intersection(ids["text"]) for ids in ours)


@pytest.mark.parametrize(
    "model",
    [
        models.SMALLEST_REAL_MODEL,
        models.DEFAULT_MODEL,
        "HuggingFaceTB/SmolLM3-3B",
        "openai-community/gpt2",
        "Qwen/Qwen2.5-0.5B-Instruct",
        "Qwen/Qwen3-0.6B",
        "Qwen/Qwen3.5-0.8B",
        "google/gemma-4-E2B-it",
    ],
)
def test_published_tokenizer(model):
    assert_same_ids(models.download(model, "tokenizer.json") / "tokenizer.json")


@pytest.mark.parametrize("style", chat.CONTROL_TOKENS)
def test_trained_tokenizer_with_the_pipeline_of(style, tmp_path):
    chat.train_tokenizer(style).save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(tmp_path / "tokenizer.json")


@pytest.mark.parametrize("scheme", ["always", "never"])
def test_metaspace_that_splits_words(scheme, tmp_path):
    tokenizer = tokenizers.Tokenizer.from_str(chat.train_tokenizer("metaspace").to_str())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme=scheme)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(tmp_path / "tokenizer.json")


def test_added_tokens_that_strip_white_space_or_match_only_whole_words(tmp_path):
    tokenizer = tokenizers.Tokenizer.from_str(chat.train_tokenizer("llama3").to_str())
    flags = {"<L>": "lstrip", "<R>": "rstrip", "WORD": "single_word"}
    tokenizer.add_special_tokens(
        [tokenizers.AddedToken(name, **{flag: True}) for name, flag in flags.items()]
    )
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    generator = random.Random(0)
    pieces = [*flags, " ", "\n", "\u3000", "\x85", "a", "é", "_", "7", "½", "-", "\u0301"]
    strings = ["".join(generator.choices(pieces, k=6)) for _ in range(3000)]
    ours = [ids["markup"] for ids in probe("tokenize", tmp_path / "tokenizer.json", strings)]
    assert ours == [e.ids for e in tokenizer.encode_batch(strings, add_special_tokens=False)]


def test_a_long_state_that_is_one_word(tmp_path):
    """Merging it by scanning for the best pair would take hours."""
    tokenizer = chat.train_tokenizer("gemma")
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    state = (ROOT / "LICENSE").read_text().replace("\n", " ") * 40
    [ours] = probe("tokenize", tmp_path / "tokenizer.json", [state])
    assert ours["text"] == tokenizer.encode(state, add_special_tokens=False).ids


def test_merges_cannot_reach_a_control_token(tmp_path):
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE(
            {"E": 0, "N": 1, "D": 2, "EN": 3, "END": 4}, [("E", "N"), ("EN", "D")]
        )
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["END"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert probe("tokenize", tmp_path / "tokenizer.json", ["END"]) == [
        {"text": [3, 2], "markup": [4], "spelt": ""}
    ]
