"""Requests in text whose prompts have a chosen number of tokens, for models with random weights."""

import contextlib
import itertools
import random
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import tokenizers

from loadtest import checkpoints
from loadtest.shapes import Shape
from tests.support.processes import Server, run_server

# Its vocabulary fits inside those of the real shapes. docs/prompts.md has the wording.
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPENING = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    '<|im_end|>\n<|im_start|>user\nText:\n"""\n{}\n'
)
QUESTION = '"""\n\nAnswer yes or no. {}<|im_end|>\n<|im_start|>assistant\n'


def write_model(shape: Shape, weights: dict[str, Any], folder: Path) -> None:
    checkpoints.write_safetensors(shape, weights, folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(huggingface_hub.hf_hub_download(TOKENIZER, name), folder / name)


@contextlib.contextmanager
def serving(folder: Path, *flags: str) -> Iterator[Server]:
    """A server that leaves nothing behind."""
    with (
        tempfile.TemporaryDirectory() as profiles,
        run_server(
            f"--model={folder}",
            f"--profile-dir={profiles}",
            "--weights-dir=none",
            "--http-port=0",
            "--log-requests=none",
            *flags,
        ) as server,
    ):
        yield server


@dataclass(frozen=True)
class TextRequest:
    body: dict[str, Any]  # For /v1/systemone.
    state: list[int]
    questions: list[list[int]]

    def distinct_tokens(self) -> int:
        """With what several questions start with counted once."""
        starts = {tuple(q[: i + 1]) for q in self.questions for i in range(len(q))}
        return len(self.state) + len(starts)


class Writer:
    """Makes texts of words that are one token each. No two states or questions start alike."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        spellings = sorted(self.tokenizer.get_vocab())
        self.words = [s[1:] for s in spellings if re.fullmatch("Ġ[a-z]{3,}", s)]
        self.first_words = itertools.cycle(w for w in self.words if len(self.encode(w)) == 1)
        self.random = random.Random(0)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def fill(self, template: str, tokens: int) -> str:
        first = next(self.first_words)
        missing = tokens - len(self.encode(template.format(first)))
        return " ".join([first, *self.random.choices(self.words, k=missing)])

    def request(self, state_tokens: int, questions: int, question_tokens: int) -> TextRequest:
        state = self.fill(OPENING, state_tokens)
        asked = [self.fill(QUESTION, question_tokens) for _ in range(questions)]
        body = {
            "model": "jev-latest",
            "state": state,
            "questions": {
                f"q{i}": {"type": "noul", "instructions": q} for i, q in enumerate(asked)
            },
        }
        ids = [self.encode(QUESTION.format(question)) for question in asked]
        return TextRequest(body, self.encode(OPENING.format(state)), ids)
