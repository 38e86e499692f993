"""Questions in the System One format. One from a JSON file can be used as it is."""

from collections.abc import Mapping, Sequence
from typing import Any

Content = str | Mapping[str, Any] | Sequence[Any]
Question = Mapping[str, Any]


def yes_no(
    instructions: Content, if_yes: Content | None = None, if_no: Content | None = None
) -> Question:
    criteria = {"true": if_yes, "false": if_no}
    return {"type": "noul", "instructions": instructions, "criteria": criteria}


def choice(
    instructions: Content, options: Mapping[str, Content | None] | Sequence[str]
) -> Question:
    """The options are names, or names with their descriptions."""
    if isinstance(options, str):
        raise TypeError("the options must be a list or a dictionary, not one string")
    criteria = dict(options) if isinstance(options, Mapping) else dict.fromkeys(options)
    return {"type": "choice", "instructions": instructions, "criteria": criteria}


def score(instructions: Content, levels: Sequence[Content]) -> Question:
    """The levels are descriptions, with the lowest first."""
    if isinstance(levels, str):
        raise TypeError("the levels must be a list, not one string")
    return {"type": "score", "instructions": instructions, "criteria": list(levels)}


def multi(
    instructions: Content,
    labels: Mapping[str, Content | None] | Sequence[str],
    threshold: float | None = None,
) -> Question:
    """Any number of the labels may hold. They are given as the options of a choice are."""
    return {**choice(instructions, labels), "type": "multi", "threshold": threshold}
