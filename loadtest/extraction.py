"""Times decoding under a JSON schema with each drafter, and prints a Markdown table."""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from loadtest import invoices
from loadtest.figures import summary, table_row
from tests.support.processes import post, run_server

Options = dict[str, Any]
BLIND = {"draft_tokens": 4, "unmasked_drafts": True}
INVENT = {
    "state": None,
    "prompt": "Invent something strange.",
    "temperature": 1,
    "max_new_tokens": 32,
}
FREE = INVENT | {"json_schema": None, "ignore_eos": True}
STRING = INVENT | {"json_schema": {"type": "string", "minLength": 200}}
# The first of each group is what the others are compared with.
GROUPS: list[dict[str, Options]] = [
    {
        "No speculation, no forced text": {"drafter": "none", "forced_text": False},
        "No speculation": {"drafter": "none"},
        "N-grams, blind, 4 a round": {"drafter": "ngram"} | BLIND,
        "N-grams, masked, 4 a round": {"drafter": "ngram", "draft_tokens": 4},
        "N-grams, masked, adaptive": {"drafter": "ngram"},
        "Draft model, blind, 4 a round": {"drafter": "model"} | BLIND,
        "Draft model, masked, 4 a round": {"drafter": "model", "draft_tokens": 4},
        "Draft model, masked, adaptive": {"drafter": "model"},
    },
    {
        "Invented string: no speculation": STRING | {"drafter": "none"},
        "Invented string: n-grams, adaptive": STRING | {"drafter": "ngram"},
    },
    {
        "Invented text: no speculation": FREE | {"drafter": "none"},
        "Invented text: draft model, adaptive": FREE | {"drafter": "model"},
    },
]
COUNTS = ["forced", "proposed", "accepted", "refused_by_model", "refused_by_grammar"]
KEYS = [f"key-{i}" for i in range(10_000)]


def decode(url: str, request: Options, keys: Iterator[str]) -> Options:
    """From a cache of its own, in which both models already have the prompt."""
    key = next(keys)
    post(url, request | {"json_schema": None, "max_new_tokens": 3, "draft_tokens": 1}, key)
    reply: Options = post(url, request, key)
    return reply


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench-extraction",
        description=__doc__,
        epilog="Other flags go to `canvass serve`, which needs --draft-model.",
    )
    parser.add_argument("--texts", type=int, default=len(invoices.TEXTS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--max-new-tokens", type=int, default=128)
    options, serve_flags = parser.parse_known_args()

    ratios: dict[str, list[float]] = defaultdict(list)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.NamedTemporaryFile("w") as file:
        print(*KEYS, sep="\n", file=file, flush=True)
        keys = iter(KEYS)
        with run_server("--log-requests=none", f"--api-keys={file.name}", *serve_flags) as server:
            for seed, text in enumerate(invoices.TEXTS[: options.texts] * options.repeats):
                request = {
                    "state": text,
                    "prompt": invoices.PROMPT,
                    "json_schema": invoices.SCHEMA,
                    "show_schema": False,  # The prompt must be the same as without a schema.
                    "max_new_tokens": options.max_new_tokens,
                    "seed": seed,
                }
                for group in GROUPS:
                    replies = [
                        decode(f"{server.url}/v1/generate", request | own, keys)
                        for own in group.values()
                    ]
                    print(replies[0]["text"], file=sys.stderr)
                    for name, reply in zip(group, replies, strict=True):
                        if reply["tokens"] != replies[0]["tokens"]:
                            sys.exit(f"{name} wrote other text: {reply['text']}")
                        ratios[name].append(
                            replies[0]["trace"]["compute_ms"] / reply["trace"]["compute_ms"]
                        )
                        counts[name].update(
                            {key: reply["speculation"][key] for key in COUNTS}, passes=reply["nfe"]
                        )

    print(
        "| Setting | Speed | Passes | Forced | Proposed | Accepted "
        "| Refused by the model | Refused by the grammar |"
    )
    print("|---" + "|--:" * 7 + "|")
    for name, own in ratios.items():
        numbers = (counts[name][key] for key in ["passes", *COUNTS])
        print(table_row(name, summary(own, ".2f"), *numbers))


if __name__ == "__main__":
    main()
