"""Writes the flag reference from the programs' help: ./dev exec python -m docs.flags"""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tests.support.processes import BIN

PAGE = Path(__file__).with_suffix(".md")
HEAD = """# Flags

This page is made from `--help`, which also has examples. Each heading names the commands of
`canvass`, or the programs `canvass-scheduler`, `canvass-worker` and `canvass-load`, that take the
flags under it.
"""
FLAG = re.compile(r"( {2}| {4})(?:-\w, {5}| {8})(--[\w-]+)")
NEXT_FLAG = re.compile(r"\n(?= {2,4}-\w, | {10,12}--)")
TEXT_COLUMN = 28  # Where a description starts, after the indent.
EVERYWHERE = {"--help", "--version", "--completion", "--no-env"}


def help_of(*command: str) -> str:
    return subprocess.check_output([BIN / command[0], *command[1:], "--help"], text=True)


def flags_in(text: str) -> Iterator[str]:
    """A line of the page for each."""
    for entry in NEXT_FLAG.split(text):
        if not (start := FLAG.match(entry)) or start[2] in EVERYWHERE:
            continue
        column = len(start[1]) + TEXT_COLUMN
        first, *rest = entry.split("\n")
        words = [line for line in rest if line.startswith(" " * column)]
        # A signature that leaves no room for the description has the line to itself.
        if not first.endswith(" ") and first[column - 1 : column] == " ":
            first, words = first[:column], [first[column:], *words]
        notes = [one.replace(",", ", ") for one in re.findall(r":\{(.*?)\}", first)]
        notes += [f"default {one}" for one in re.findall(r" \[(\S+)\](?: |$)", first)]
        aside = f" ({'; '.join(notes)})" if notes else ""
        form = "".join(re.findall(r"^ \S*[=,]\S*(?<!\})(?= |$)", first[start.end() :]))
        yield f"- `{start[2]}{form}`{aside}: {' '.join(' '.join(words).split())}."


def generate() -> str:
    listing = help_of("canvass").split("SUBCOMMANDS:")[1].split("Examples:")[0]
    helps = {name: help_of("canvass", name) for name in re.findall(r"^  (\w+)", listing, re.M)}
    helps |= {name: help_of(f"canvass-{name}") for name in ("scheduler", "worker", "load")}
    takers: dict[str, list[str]] = {}
    for name, text in helps.items():
        for line in flags_in(text):
            takers.setdefault(line, []).append(name)
    sections: dict[str, list[str]] = {}
    for line, names in sorted(takers.items(), key=lambda pair: -len(pair[1])):
        sections.setdefault(", ".join(names), []).append(line)
    return HEAD + "".join(
        f"\n## {title}\n\n" + "\n".join(lines) + "\n" for title, lines in sections.items()
    )


if __name__ == "__main__":
    PAGE.write_text(generate())
