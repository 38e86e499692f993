"""Seeded random JSON schemas, all satisfiable."""

import random

NAMES = ["id", "name", "café", 'say "hi"', "a/b", "total", "東京", "", "type", "$ref"]
PATTERNS = [r"^[A-Z]{2}-\d{3}$", r"^(yes|no)!?$", r"^[a-f0-9]{4,6}$", r"^\w{1,3}@\w{1,3}$"]
FORMATS = ["date", "time", "date-time", "uuid", "ipv4"]
TREE = {
    "type": "object",
    "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/tree"}, "maxItems": 1}},
    "additionalProperties": False,
}


def scalar(r):
    low = r.randint(-50, 50)
    return r.choice(
        [
            {"type": "string", "minLength": r.randint(0, 3), "maxLength": r.randint(3, 9)},
            {"type": "string", "pattern": r.choice(PATTERNS)},
            {"type": "string", "format": r.choice(FORMATS)},
            {"type": "integer", "minimum": low, "maximum": low + r.randint(0, 900)},
            {"type": "integer", "multipleOf": r.randint(2, 9), "minimum": 0, "maximum": 99},
            {"type": "number", "exclusiveMinimum": low, "exclusiveMaximum": low + 2.5},
            {"type": r.choice(["boolean", "null", "integer", ["integer", "null"]])},
            {"enum": r.sample([*NAMES, 1, 2.5, None, True, [1], {"a": "b"}], 3)},
            {"const": r.choice(["e\u0301", "a\nb", 7, {"x": [None]}]), "description": "Fixed"},
            {"allOf": [{"type": "integer", "minimum": low}, {"maximum": low + 9}]},
            {"oneOf": [{"type": "boolean"}, {"type": "string", "maxLength": 2}]},
            {"$ref": "#/$defs/tree"},
        ]
    )


def value(r, depth):
    kind = r.randrange(6) if depth else 5
    if kind < 2:
        names = r.sample(NAMES, r.randint(1, 3))
        return {
            "type": "object",
            "properties": {name: value(r, depth - 1) for name in names},
            "required": names[: r.randint(0, 3)],
            "additionalProperties": False,
        }
    if kind == 2:
        return {
            "type": "array",
            "items": value(r, depth - 1),
            "minItems": r.randint(0, 2),
            "maxItems": 2,
        }
    if kind == 3:
        return {
            "type": "array",
            "prefixItems": [scalar(r), scalar(r)],
            "items": False,
            "minItems": 1,
        }
    return {"anyOf": [value(r, depth - 1), scalar(r)]} if kind == 4 else scalar(r)


def make(seed):
    return value(random.Random(seed), depth=2) | {"$defs": {"tree": TREE}}
