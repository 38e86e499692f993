"""Finds the shell commands in the manual."""

import re
from dataclasses import dataclass

from tests.support.processes import ROOT


@dataclass
class Block:
    heading: str
    script: str
    excuse: str | None  # From a line `<!-- not run: REASON -->` just before it.


def blocks(page):
    pattern = r"^#+ ([^\n]+)|^(?:<!-- not run: ([^\n]+) -->\n)?```(\w*)\n(.*?)^```"
    found, heading = [], ""
    for title, excuse, language, text in re.findall(
        pattern, (ROOT / page).read_text(), re.M | re.S
    ):
        heading = title or heading
        if language == "sh":
            found.append(Block(heading, text, excuse or None))
    return found
