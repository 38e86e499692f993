"""Generation under a JSON schema."""

import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from loadtest.processes import memory_bytes, protocol, run_server
from tests.support import schemas
from tests.support.client import assert_fails, canvass, connect, generate, http, yes_no

messages = protocol("canvass/v1/canvass")[0]
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 12}, "is a member": {"type": "boolean"}},
    "required": ["name", "is a member"],
    "additionalProperties": False,
}


def test_every_finished_reply_fits_its_schema(server):
    distinct = list({json.dumps(s): s for s in map(schemas.make, range(260))}.values())

    def fill(seed):
        options = {"temperature": 1.5, "seed": seed, "max_new_tokens": 300}
        return generate(server, prompt="Fill it in.", json_schema=distinct[seed], **options)

    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(fill, range(len(distinct))))
    finished = [
        (r, s) for r, s in zip(replies, distinct, strict=True) if r["finish_reason"] == "stop"
    ]
    print(f"{len(finished)} of {len(distinct)} finished")
    assert len(finished) >= 200
    for reply, schema in finished:
        jsonschema.validate(
            json.loads(reply["text"]),
            schema,
            format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER,
        )
    assert sum(reply["speculation"]["refused_by_grammar"] for reply in replies) == 0


def test_one_that_is_cut_short_says_so_and_one_that_just_fits_does_not(server):
    whole = generate(server, prompt="Who?", json_schema=PERSON)
    count = len(whole["tokens"])
    for limit, reason in ((count, "stop"), (count - 1, "length"), (1, "length")):
        reply = generate(server, prompt="Who?", json_schema=PERSON, max_new_tokens=limit)
        assert (reply["finish_reason"], reply["tokens"]) == (reason, whole["tokens"][:limit])


def test_forced_text_takes_no_pass_and_changes_no_token(server):
    quick, slow = (
        generate(server, prompt="Who?", json_schema=PERSON, drafter="none", forced_text=f)
        for f in (True, False)
    )
    assert quick["tokens"] == slow["tokens"]
    assert slow["nfe"] == len(slow["tokens"]) == quick["nfe"] + quick["speculation"]["forced"]
    assert quick["speculation"]["forced"] > 8
    fixed = generate(server, prompt="Who?", json_schema={"const": {"a": "b"}})
    assert json.loads(fixed["text"]) == {"a": "b"}


def test_by_grpc_and_the_command_line(server, tmp_path):
    expected = generate(server, prompt="Who?", json_schema=PERSON)["text"]
    with connect(server) as stub:
        parts = stub.Generate(
            messages.GenerateRequest(prompt="Who?", json_schema=json.dumps(PERSON))
        )
        assert "".join(part.text for part in parts) == expected
    (tmp_path / "schema.json").write_text(json.dumps(PERSON, indent=2), encoding="utf-8-sig")
    command = ["generate", "Who?", f"--server={server.address}", "--json-schema"]
    for schema in (tmp_path / "schema.json", json.dumps(PERSON)):
        assert canvass(*command, schema).stdout == expected + "\n"
    assert_fails(canvass(*command, "{oops"), "--json-schema")


def doubling(depth):
    """Small, but with 2 ** depth ways to combine its parts."""
    either = [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(depth)]
    return {"type": "object", "allOf": either}


def chain(length):
    links = {f"d{i}": {"$ref": f"#/$defs/d{i + 1}"} for i in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": links | {f"d{length}": {"type": "null"}}}


BAD = [
    ({"type": "array", "uniqueItems": True}, 'the keyword "uniqueItems" at # is not supported'),
    ({"properties": {"a": {"not": {}}}}, 'the keyword "not" at #/properties/a'),
    ({"type": "string", "maxlength": 3}, '"maxlength"'),
    ({"type": "string", "format": "colour"}, "colour"),
    ({"type": "object", "minProperties": 2}, '"minProperties"'),
    ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "oneOf"),
    ({"type": "text"}, "text"),
    ({"type": "string", "pattern": "("}, "regex"),
    ({"properties": []}, "#/properties must be an object"),
    ({"anyOf": [3]}, "#/anyOf/0 must be a schema"),
    ({"required": 3, "type": "object"}, "required"),
    ("a string", "json_schema must be an object"),
    ({"$ref": "other.json"}, "$ref must point into this schema"),
    ({"$ref": "#/$defs/none"}, "points at nothing"),
    (False, "unsatisfiable"),
    ({"type": "integer", "minimum": 5, "maximum": 4}, "nsatisfiable"),
    ({"enum": []}, "nsatisfiable"),
    ({"type": "string", "pattern": "^ab$", "minLength": 3}, "json_schema"),
    ({"$ref": "#"}, "refers to itself"),
    ({"anyOf": [{"$ref": "#"}, {"type": "null"}]}, "refers to itself"),
    ({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}, "without end"),
    ({"type": "array", "items": {"$ref": "#"}, "minItems": 1}, "without end"),
    ({"enum": [f"option {i}" for i in range(30_000)]}, "the limit is 262144"),
    (doubling(40), "too large"),
    (chain(2000), "over 512 definitions"),
]


def test_bad_schemas_are_refused_by_name_in_bounded_memory(tiny_model):
    with run_server(f"--model={tiny_model}", "--dtype=f32", "--threads=1") as server:
        [worker] = server.children("worker")
        before = memory_bytes(worker, "VmHWM")
        for schema, message in BAD:
            status, _, reply = http(
                f"{server.url}/v1/generate", {"prompt": "Hi", "json_schema": schema}
            )
            assert status in (400, 422), (message, reply)
            assert message in str(reply).replace("\\", "")
        assert generate(server, prompt="Hi", json_schema=chain(500))["text"] == "null"
        assert memory_bytes(worker, "VmHWM") - before < 300 << 20


@pytest.mark.parametrize("option", [{"stop": "}"}, {"ignore_eos": True}, {"gen_length": 8}])
def test_options_that_would_break_the_json_are_refused(server, option):
    status, _, reply = http(
        f"{server.url}/v1/generate", {"prompt": "Hi", "json_schema": PERSON} | option
    )
    assert status == 400
    assert "json_schema" in reply["detail"]["message"]


def test_questions_are_answered_while_long_generations_run(server):
    endless = json.dumps({"type": "array", "items": {"type": "boolean"}, "minItems": 5000})
    request = messages.GenerateRequest(
        prompt="Go", json_schema=endless, max_new_tokens=4000, draft_tokens=16
    )
    with connect(server) as stub:
        streams = [stub.Generate(request) for _ in range(8)]
        for stream in streams:
            next(stream)
        assert len(stub.Answer(yes_no("Late.", 20)).answers) == 20
        assert all(stream.cancel() for stream in streams)
