"""Schemas as Pydantic, Zod and OpenAPI emit them."""

import datetime
import enum
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest

from tests.support.client import generate

Short = Annotated[str, pydantic.Field(max_length=3)]


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(multiple_of=3, ge=-9, le=-1)


class Box(pydantic.BaseModel):
    kind: Literal["box"]
    inside: Annotated["Cat | Box", pydantic.Field(discriminator="kind")]


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


class Everything(pydantic.BaseModel):
    key: pydantic.UUID4
    other_key: uuid.UUID
    day: datetime.date
    count: int = pydantic.Field(ge=-(2**63), le=2**63 - 1)
    pair: tuple[Short, bool]
    by_colour: dict[Colour, bool]
    nickname: Short | None = None


def samples(server, schema, count=12):
    """The finished replies of a random model."""

    def fill(seed):
        options = {"temperature": 3, "seed": seed, "max_new_tokens": 400, "show_schema": False}
        return generate(server, prompt="Go.", json_schema=schema, **options)

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(fill, range(count)))
    texts = [reply["text"] for reply in replies if reply["finish_reason"] == "stop"]
    assert len(texts) >= count // 4
    return texts


@pytest.mark.parametrize("model", [Box, Everything])
def test_pydantic_reads_every_reply_and_finds_nothing_invented(server, model):
    schema = model.model_json_schema()
    for text in samples(server, schema):
        jsonschema.validate(json.loads(text), schema)
        model.model_validate_json(text, extra="forbid")


EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]"
    r"@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
)
FLAG = {"type": "boolean"}
BASE = {"type": "object", "properties": {"a": FLAG}, "required": ["a"]}
ACCEPTED = {
    "annotations": {"id": "t", "properties": {"ok": FLAG | {"example": True}}, "_format": "x"},
    "zod email": {"type": "string", "format": "email", "pattern": EMAIL, "maxLength": 9},
    "zod dots": {"type": "string", "pattern": r"^(?!\.)(?!.*\.\.)[a.]{4}$"},
    "pydantic decimal": {
        "type": "string",
        "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$",
        "maxLength": 2,
    },
    "zod record": {
        "type": "object",
        "propertyNames": {"type": "string"},
        "additionalProperties": FLAG,
    },
    "zod keys": {"type": "object", "propertyNames": {"pattern": "^k[0-9]$"}, "maxProperties": 1}
    | {"additionalProperties": FLAG},
    "zod optional": {"anyOf": [{"not": {}}, FLAG]},
    "encoded reference": {"$ref": "#/$defs/Page%5Ba~1b%5D", "$defs": {"Page[a/b]": BASE}},
    "anchor": {"$ref": "#base", "$defs": {"x": BASE | {"$anchor": "base"}}},
    "inheritance": {
        "allOf": [{"$ref": "#/components/schemas/Base"}, {"properties": {"b": FLAG}}],
        "required": ["b"],
        "components": {"schemas": {"Base": BASE}},
    },
    "one of two fields": {
        "properties": {"a": FLAG, "b": FLAG},
        "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
    },
    "name and pattern": {
        "properties": {"n1": {"type": "integer", "minimum": 0, "maximum": 99}},
        "patternProperties": {"^n[12]$": {"type": "integer", "minimum": 97}},
        "required": ["n1"],
    },
    "draft 4": {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "items": [{"type": "integer", "minimum": 0, "maximum": 2, "exclusiveMaximum": True}],
        "additionalItems": False,
        "uniqueItems": False,
    },
    "leap day": {"type": "string", "format": "date", "pattern": "^19..-02-29$"},
    "last second": {"type": "string", "format": "time", "pattern": "^..:..:[56]0Z$"},
    "no real bound": {"type": "array", "items": FLAG, "maxItems": 2147483647},
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_every_reply_validates(server, name):
    schema = ACCEPTED[name]
    checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
    for text in samples(server, schema):
        jsonschema.validate(json.loads(text), schema, format_checker=checker)


def test_only_named_properties_are_written_unless_others_are_asked_for(server):
    def names(schema):
        options = {"temperature": 3, "max_new_tokens": 12, "show_schema": False}
        texts = [
            generate(server, prompt="Go.", json_schema=schema, seed=seed, **options)["text"]
            for seed in range(16)
        ]
        return {"others" if ", " in text else "a" for text in texts}

    assert names(BASE) == {"a"}
    assert "others" in names(BASE | {"additionalProperties": True})


def test_openapis_nullable_and_integer_formats(server):
    assert set(samples(server, FLAG | {"nullable": True}, 24)) == {"true", "false", "null"}
    for text in samples(server, {"type": "integer", "format": "int32"}):
        assert -(2**31) <= int(text) < 2**31


def test_a_number_ends(server):
    schema = {"type": "array", "items": {"type": "integer"}, "minItems": 1, "maxItems": 1}
    for seed in range(6):
        options = {"temperature": 0.05 * seed, "seed": seed, "max_new_tokens": 60}
        reply = generate(server, prompt=f"{seed}?", json_schema=schema, **options)
        assert reply["finish_reason"] == "stop"
