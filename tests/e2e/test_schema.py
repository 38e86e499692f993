"""Generation under a JSON schema."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from tests.support import schemas
from tests.support.client import (
    assert_fails,
    canvass,
    connect,
    eventually,
    generate,
    has_stopped,
    http,
    yes_no,
)
from tests.support.processes import children, memory_bytes, protocol, run_server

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
        options = {"temperature": 1.5, "seed": seed, "max_new_tokens": 300, "show_schema": False}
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
    cut = canvass(*command, json.dumps(PERSON), "--max-new-tokens=2")
    assert (cut.returncode, "the JSON is cut short" in cut.stderr) == (1, True)


def doubling(depth):
    """Small, but with 2 ** depth ways to combine its parts."""
    either = [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(depth)]
    return {"type": "object", "allOf": either}


def chain(length):
    links = {f"d{i}": {"$ref": f"#/$defs/d{i + 1}"} for i in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": links | {f"d{length}": {"type": "null"}}}


def nested_chain():
    """500 references, each under eight levels of allOf."""
    schema = chain(500)
    for name in list(schema["$defs"])[:-1]:
        for _ in range(8):
            schema["$defs"][name] = {"allOf": [schema["$defs"][name]]}
    return schema


def under_a(schema):
    return {"properties": {"first": {"type": "boolean"}, "a": schema}}


BAD = [
    ({"type": "array", "uniqueItems": True}, '"uniqueItems" at # cannot be enforced; remove it'),
    (under_a({"not": {"type": "null"}}), 'the keyword "not" at #/properties/a'),
    ({"type": "string", "maxlength": 3}, 'spell it "maxLength"'),
    ({"type": "object", "minProperties": 2}, '"minProperties"'),
    ({"oneOf": [{"type": "number"}, {"type": "integer"}]}, '#/oneOf/1, which "oneOf" forbids; use'),
    ({"type": "text"}, "#/type must be null, boolean"),
    (under_a({"pattern": "("}), "#/properties/a is not a regular expression that can be read (unc"),
    (under_a({"pattern": "a(?!b)"}), "the pattern at #/properties/a has a look-around"),
    (under_a({"enum": [1234567890123456789]}), "#/properties/a/enum/0 holds a number beyond"),
    (under_a({"const": 10**30}), "#/properties/a/const holds a number beyond"),
    (under_a({"type": "integer", "minimum": 5, "maximum": 4}), "#/properties/a is unsatisfiable"),
    ({"properties": []}, "#/properties must be an object"),
    ({"anyOf": [3]}, "#/anyOf/0 must be a schema"),
    ({"required": 3, "type": "object"}, "#/required must be"),
    ("a string", "json_schema must be an object"),
    ({"$ref": "other.json"}, "points outside this schema"),
    ({"$ref": "#/$defs/none"}, "points at nothing"),
    (False, "unsatisfiable"),
    ({"enum": []}, "unsatisfiable"),
    ({"type": "string", "pattern": "^ab$", "minLength": 3}, "unsatisfiable"),
    ({"$ref": "#"}, "refers to itself"),
    ({"anyOf": [{"$ref": "#"}, {"type": "null"}]}, "refers to itself"),
    ({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}, "without end"),
    ({"type": "array", "items": {"$ref": "#"}, "minItems": 1}, "without end"),
    ({"enum": [f"option {i}" for i in range(30_000)]}, "the limit is 262144"),
    ({"type": "array", "minItems": 2**31}, '"minItems" at # must be at most'),
    (doubling(40), "too large"),
    (chain(2000), "more than 1024 references"),
    (nested_chain(), "more than 1024 references"),
    ({"type": "string", "pattern": "^((a{1000}){1000}){1000}$"}, " is too "),
]


def test_bad_schemas_are_refused_by_place_and_harm_nothing(tiny_model):
    with run_server(f"--model={tiny_model}", "--dtype=f32", "--threads=1") as server:
        [worker] = server.children("worker")
        before = memory_bytes(worker, "VmHWM")
        for schema, message in BAD:
            request = {"prompt": "Hi", "json_schema": schema, "show_schema": False}
            status, _, reply = http(f"{server.url}/v1/generate", request)
            assert status in (400, 422), (message, reply)
            assert message in str(reply).replace("\\", "")
        assert memory_bytes(worker, "VmHWM") - before < 50 << 20
        assert server.children("worker") == [worker]

        request = {"prompt": "Hi", "json_schema": chain(500), "show_schema": False}
        assert generate(server, **request)["text"] == "null"
        # No process outlives its generation, and the one that forks them is replaced if it dies.
        [forker] = children(worker)
        eventually(lambda: not children(forker))
        os.kill(forker, signal.SIGKILL)
        eventually(lambda: has_stopped(forker))
        assert generate(server, **request)["text"] == "null"


def test_the_model_is_shown_the_schema_unless_told_otherwise(server):
    def read(**options):
        reply = generate(server, prompt="Who?", max_new_tokens=1, **options)
        return reply["usage"]["input_tokens"]

    described = PERSON | {"description": "A member of the club"}
    assert read(json_schema=described) > read(json_schema=PERSON) > read()
    assert read(json_schema=described, show_schema=False) == read()
    assert read(json_schema=described, raw=True) == read(raw=True)
    long = {"prompt": "Hi", "json_schema": {"description": "1" * 5000}}
    assert "see show_schema" in http(f"{server.url}/v1/generate", long)[2]["detail"]["message"]


def test_long_forced_text_is_written_over_several_passes(server):
    text = "0123456789" * 30
    reply = generate(server, prompt="Go", json_schema={"const": text}, show_schema=False)
    assert (json.loads(reply["text"]), reply["finish_reason"]) == (text, "stop")
    assert 1 < reply["nfe"] < 6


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
        prompt="Go", json_schema=endless, max_new_tokens=3800, draft_tokens=16
    )
    with connect(server) as stub:
        streams = [stub.Generate(request) for _ in range(8)]
        for stream in streams:
            next(stream)
        assert len(stub.Answer(yes_no("Late.", 20)).answers) == 20
        assert all(stream.cancel() for stream in streams)
