"""The device that the check runs on, and the models that it makes there."""

import json
import string
from dataclasses import dataclass
from pathlib import Path

import torch

from loadtest.checkpoints import random_weights, write_safetensors
from loadtest.shapes import SHAPES, Shape

MODELS = {
    "dense": ("Qwen3-4B", Shape(36, 2560, 9728, 32, 8, 128, 151936)),
    "hybrid": ("Qwen3.5-4B", SHAPES["qwen3.5-4b"]),
    "experts": (
        "8 of Qwen3.6-35B-A3B's 40 layers",
        Shape(8, 2048, 512, 16, 2, 256, 248320, 32, 128, 16, experts=256, chosen=8),
    ),
}
TINY_MODELS = {
    "dense": ("a tiny dense model", Shape(2, 64, 128, 4, 2, 32, 2048)),
    "hybrid": ("a tiny hybrid", Shape(4, 64, 128, 2, 1, 256, 2048, 2, 32, 1)),
    "experts": ("a tiny mixture", Shape(4, 64, 32, 2, 1, 256, 2048, 2, 32, 1, experts=4, chosen=2)),
}
SPARE_TOKEN = 2000


def write_tokenizer(folder: Path) -> None:
    """Bytes and pairs of letters, so that a short word takes about two tokens."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    tokens = [chr(point) for point in [*printable, *range(256, 512 - len(printable))]]
    letters, space = string.ascii_lowercase, chr(256 + ord(" "))
    starts = [space, *(space + letter for letter in letters), *letters]
    merges = [(start, letter) for start in starts for letter in letters]
    vocabulary = {token: i for i, token in enumerate(tokens + ["".join(pair) for pair in merges])}
    model = {"type": "BPE", "vocab": vocabulary, "merges": merges}
    file = {"pre_tokenizer": {"type": "ByteLevel"}, "model": model}
    (folder / "tokenizer.json").write_text(json.dumps(file))


@dataclass(frozen=True)
class Machine:
    on_gpu: bool
    scratch: Path  # Lasts for all the steps.
    results: Path

    @property
    def device(self) -> str:
        return "cuda" if self.on_gpu else "cpu"

    def describe(self, kind: str) -> tuple[str, Shape]:
        return (MODELS if self.on_gpu else TINY_MODELS)[kind]

    def model(self, kind: str) -> Path:
        """A folder with random weights, which the first step to ask for them makes."""
        folder, unfinished = self.scratch / kind, self.scratch / "unfinished"
        if not folder.exists():
            unfinished.mkdir(exist_ok=True)
            _, shape = self.describe(kind)
            with torch.device(self.device):
                write_safetensors(shape, random_weights(shape, "bf16"), unfinished)
            torch.cuda.empty_cache()
            write_tokenizer(unfinished)
            unfinished.rename(folder)
        return folder
