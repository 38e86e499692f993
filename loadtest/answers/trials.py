"""The wordings that have been tried. Each is prompt format 1 with some changes."""

from dataclasses import dataclass, field
from typing import Any

Changes = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    kind: str
    name: str
    sets: dict[str, int]  # The most rows to take of each train file.
    wording: Changes = field(default_factory=dict)  # To the kind's own fields.
    settings: Changes = field(default_factory=dict)  # To the other fields of the format.
    options: Changes = field(default_factory=dict)  # Of the requests.
    group: str = ""  # Only the cases whose ids begin so.


PLAIN = {"plain": 140}
GENERAL = PLAIN | {"harder": 40}
CLINC = {"clinc10": 80}
ROUTING = {"routing": 44}
INTENTS = {"clinc10": 160, "banking77": 154}

ASKED = "{instructions}\n\n"
BY_NAME = "Answer with the name of one option."
LIST = "Options:\n{outcomes}\n"
COVERS = "Options, each with what it covers:\n{outcomes}"

QUOTED = {
    "question": ["Question: {instructions}", "{outcomes}"],
    "reply": 'Based on the text, the answer is "',
}
LETTERS = {
    "outcome": ["{letter}) ", "{name}", ": {description}", "\n"],
    "question": [LIST, "{instructions}\n", "Answer with the letter of one option."],
    "reply": "The best option is (",
    "labels": ["{letter})", "{letter})."],
}
NAMES_AGAIN = {
    "question": [ASKED, LIST, BY_NAME],
    "reminder": ["{instructions}\n", "Answer with one of: {names}"],
}
TWICE = {
    "question": [ASKED, LIST, "The options again:\n{outcomes}\n", BY_NAME],
    "reminder": ["{instructions}"],
}
DESCRIPTIONS = {
    "question": [ASKED, LIST, "Answer with the description that fits best."],
    "reply": 'The description that fits best is "',
    "labels": ['{description}"'],
}
MATCH = {
    "outcome": ['"{name}"', ": {description}", "\n"],
    "question": [ASKED, COVERS],
    "reminder": ["Which option covers this text? Go by the descriptions."],
    "reply": 'Going by the descriptions, it falls under "',
}
MATCH_TWICE = MATCH | {"question": [ASKED, COVERS, "\nThe options again:\n{outcomes}"]}
MATCH_REVERSED = MATCH | {"question": [ASKED, COVERS, "\nThe options again:\n{reversed_outcomes}"]}
EXAMPLES_ONCE = MATCH | {
    "example": ['{topic}: this falls under "{name}"\n'],
    "question": [ASKED, COVERS, "\nThe options again:\n{examples}"],
    "reminder": [],
    "reply": 'This falls under "',
}
EXAMPLES_TWICE = EXAMPLES_ONCE | {
    "question": [*EXAMPLES_ONCE["question"], "\nOnce more:\n{more_examples}"]
}
NUMBERS = MATCH | {
    "outcome": ["{number}. ", "{name}", ": {description}", "\n"],
    "reply": "Going by the descriptions, it falls under option ",
    "labels": ["{number}.", "{number}:", "{number},"],
}
REVERSED_LETTERS = MATCH_REVERSED | {
    "outcome": ["({letter}) ", "{description} ", "[{name}]", "\n"],
    "reply": "Going by the descriptions, it falls under (",
    "labels": ["{letter})"],
}
LEVELS_BY_NAME = {
    "outcome": ["- ", "{name}", "\n"],
    "question": [LIST, "{instructions}\n", "Answer with one option."],
    "reply": 'The best option is "',
    "labels": ['{name}"', '{name}".'],
}


def first(name: str, sets: dict[str, int], wording: Changes, **options: Any) -> Trial:
    """A choice that comes before the state."""
    options["layout"] = "questions_first"
    return Trial("choice", f"Question first: {name}", sets, wording, options=options)


TRIALS = [
    Trial("noul", "Format 1", GENERAL | {"boolq": 50}),
    Trial("noul", "A quoted answer", GENERAL | {"boolq": 50}, QUOTED),
    Trial("noul", "The question alone", PLAIN, {"question": ["{instructions}", "{outcomes}"]}),
    Trial("noul", "JSON states", PLAIN, group="json"),
    Trial(
        "noul",
        "JSON states with indices",
        PLAIN,
        settings={"array_item": ["{key}", "[{index}]: "]},
        group="json",
    ),
    Trial("choice", "Format 1", GENERAL),
    first("format 1", CLINC, {}),
    first("letters", CLINC, LETTERS),
    first("descriptions as labels", CLINC, DESCRIPTIONS),
    first("the names again after the state", CLINC, NAMES_AGAIN),
    first("listed twice", CLINC, TWICE),
    first("matched to descriptions", CLINC | {"banking77": 77}, MATCH),
    first("matched, by number", {"banking77": 77}, NUMBERS),
    first("matched, in three rotations", CLINC, MATCH, rotations=3),
    first("matched, listed twice", INTENTS, MATCH_TWICE),
    first("matched, listed again in reverse", INTENTS | ROUTING, MATCH_REVERSED),
    first("examples, once", INTENTS | ROUTING, EXAMPLES_ONCE),
    first("examples, twice", INTENTS | ROUTING, EXAMPLES_TWICE),
    first("matched, in reverse, by letter", {"clinc10": 160}, REVERSED_LETTERS),
    Trial("score", "Format 1", GENERAL | {"stsb": 30}),
    Trial("score", "Levels by name", GENERAL | {"stsb": 30}, LEVELS_BY_NAME),
]
