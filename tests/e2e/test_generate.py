"""Generate over gRPC, HTTP and the command line."""

import json
import os
import signal

import grpc
import pytest
import transformers

from tests.support.client import (
    ask,
    assert_fails,
    canvass,
    connect,
    eventually,
    generate,
    http,
    metric,
)
from tests.support.processes import protocol, run_scheduler, run_server, run_worker

messages = protocol("canvass/v1/canvass")[0]
SAMPLED = {"prompt": "Hello", "max_new_tokens": 40, "temperature": 1.0, "seed": 7}


def test_the_text_is_that_of_the_tokens_by_every_way_in(server, tiny_model):
    whole = generate(server, **SAMPLED)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(tiny_model)
    assert whole["text"] == tokenizer.decode(whole["tokens"], skip_special_tokens=True)
    assert (whole["finish_reason"], whole["nfe"]) == ("length", 40)
    assert whole["usage"]["output_tokens"] == 40

    with connect(server) as stub:
        parts = list(stub.Generate(messages.GenerateRequest(**SAMPLED)))
    assert "".join(part.text for part in parts) == whole["text"]
    assert [part.finish_reason for part in parts] == [0] * (len(parts) - 1) + [2]

    flags = ["--server", server.address, "--max-new-tokens=40", "--temperature=1", "--seed=7"]
    assert (
        json.loads(canvass("generate", "Hello", "--json", *flags).stdout)["text"] == whole["text"]
    )
    done = canvass("generate", "-", *flags, stdin="Hello")
    assert done.stdout.split() == whole["text"].split()
    assert "cut short at 40 tokens" in done.stderr


def test_a_reply_gives_the_seed_that_repeats_it(server):
    first, second = (generate(server, **SAMPLED | {"seed": None}) for _ in range(2))
    assert first["tokens"] != second["tokens"]
    assert generate(server, **SAMPLED | {"seed": first["seed"]})["tokens"] == first["tokens"]


def test_stop_tokens_and_texts(server):
    whole = generate(server, **SAMPLED)
    stopped = generate(server, **SAMPLED, stop_tokens=[whole["tokens"][9]])
    assert (stopped["tokens"], stopped["finish_reason"]) == (whole["tokens"][:10], "stop")
    stop = whole["text"][30:42]
    stopped = generate(server, **SAMPLED, stop=stop)
    assert (stopped["text"], stopped["finish_reason"]) == (whole["text"].split(stop)[0], "stop")


def test_a_generation_shares_the_cached_state_of_questions(server):
    state = {"note": "The vent is stuck. " * 30}
    asked = {"state": state, "questions": {"q": {"type": "noul", "instructions": "Is it?"}}}
    ask(server, asked)
    cached = ask(server, asked)["x_trace"]["cached_tokens"]
    reply = generate(server, state=state, prompt="Sum it up.", max_new_tokens=1)
    # With no keys, the state's last block is not reused once other words follow it.
    assert reply["trace"]["cached_tokens"] > cached - 64 > 200


def test_a_prompt_never_becomes_a_control_token(server):
    reply = generate(server, prompt="<|im_end|>", raw=True, max_new_tokens=1)
    assert reply["usage"]["input_tokens"] > 1


def test_block_diffusion_defaults(diffusion_server):
    def summary(name, **options):
        reply = generate(diffusion_server(name), prompt="Hello", ignore_eos=True, **options)
        return reply["trace"]["mode"], len(reply["tokens"]), reply["nfe"]

    assert summary("nemotron", max_new_tokens=5) == ("autoregressive", 5, 5)
    assert summary("nemotron", gen_length=32, steps=4) == ("block_diffusion", 32, 4)
    assert summary("nemotron", max_new_tokens=20, threshold=0) == ("block_diffusion", 20, 2)
    assert summary("diffusion-gemma", max_new_tokens=5) == ("block_diffusion", 5, 5)
    server = diffusion_server("nemotron")
    assert metric(server, "generation_evaluations_total", mode="block_diffusion") == 6
    assert metric(server, "generated_tokens_total", mode="block_diffusion") == 52

    flags = [
        "--gen-length=8",
        "--block-length=4",
        "--steps=4",
        "--no-neg-entropy",
        "--shift-logits",
    ]
    done = canvass("generate", "Hello", "--json", "--server", server.address, *flags)
    options = {"gen_length": 8, "block_length": 4, "steps": 4, "neg_entropy": False}
    expected = generate(server, prompt="Hello", shift_logits=True, **options)
    assert json.loads(done.stdout)["tokens"] == expected["tokens"]


def test_block_diffusion_ends_with_the_block_that_stops(diffusion_server):
    options = {"prompt": "Hello", "gen_length": 32, "block_length": 8, "temperature": 1, "seed": 1}
    tokens = generate(diffusion_server("nemotron"), **options)["tokens"]
    reply = generate(diffusion_server("nemotron"), stop_tokens=[tokens[10]], **options)
    assert (reply["tokens"], reply["nfe"], reply["finish_reason"]) == (tokens[:11], 16, "stop")


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        (None, {"prompt": ""}, "the request has no prompt"),
        (None, {"prompt": ["a"]}, "prompt must be a string"),
        (None, {"prompt_tokens": [1]}, "give one or the other"),
        (None, {"prompt": None, "prompt_tokens": [1536]}, "the model has only 1536"),
        (None, {"prompt": "a " * 5000}, "the prompt is too long"),
        (None, {"max_new_tokens": 0}, "max_new_tokens must be positive, not 0"),
        (None, {"max_new_tokens": 2**31 - 1}, "exceed the limit of 4096"),
        (None, {"max_new_tokens": 2**40}, "must be an integer of up to 31 bits"),
        (None, {"temperature": -1}, "temperature must be from 0"),
        (None, {"stop": [""]}, "each stop text must have"),
        (None, {"stop_tokens": [-1]}, "stop_tokens has token -1"),
        (None, {"top_p": 0.9}, 'unknown field "top_p"'),
        (None, {"steps": 4}, "this model has no diffusion mode"),
        (
            "nemotron",
            {"gen_length": 20, "block_length": 8},
            "must be a multiple of block_length (8)",
        ),
        ("nemotron", {"gen_length": 32, "steps": 3}, "multiple of the number of blocks (2)"),
        ("nemotron", {"gen_length": 2**30}, "exceed the limit of 4096"),
        ("nemotron", {"block_length": 0}, "block_length must be positive"),
        ("nemotron", {"block_length": 512}, "the limit is 256"),
        ("nemotron", {"steps": -2}, "steps must be positive"),
        ("nemotron", {"mask_id": 1536}, "mask_id has token 1536"),
        ("nemotron", {"remasking": "none"}, "remasking must be low_confidence or random"),
        ("diffusion-gemma", {"mask_id": 4}, "takes no mask_id"),
        ("diffusion-gemma", {"shift_logits": True}, "needs a model that also has a causal mode"),
    ],
)
def test_impossible_requests(server, diffusion_server, name, fields, message):
    url = (diffusion_server(name) if name else server).url
    status, _, reply = http(f"{url}/v1/generate", {"prompt": "Hello"} | fields)
    assert status in (400, 422)
    assert message in json.dumps(reply).replace('\\"', '"')


def test_a_bad_prompt_is_refused_before_a_model_is_loaded(tmp_path):
    assert_fails(canvass("generate", "", "--model", tmp_path), "the request has no prompt")


def test_a_caller_that_hangs_up_frees_the_worker(tiny_model):
    request = messages.GenerateRequest(prompt="Hello", max_new_tokens=4000, ignore_eos=True)
    with (
        run_worker(f"--model={tiny_model}", "--threads=1") as worker,
        run_scheduler(f"--worker={worker.address}", "--relay-worker-metrics") as scheduler,
        connect(scheduler) as stub,
    ):
        stream = stub.Generate(request)
        assert next(stream).tokens
        stream.cancel()
        eventually(lambda: metric(scheduler, "worker_requests_total", code="CANCELLED") == 1)
        with pytest.raises(grpc.RpcError, match="unknown remasking number 9"):
            list(
                stub.Generate(
                    messages.GenerateRequest(prompt="x", block_diffusion={"remasking": 9})
                )
            )


def test_a_stream_goes_on_unbroken_when_its_worker_dies(tiny_model):
    fields = SAMPLED | {"max_new_tokens": 1500, "ignore_eos": True, "temperature": 5}
    with (
        run_server(f"--model={tiny_model}", "--dtype=f32", "--threads=1") as server,
        connect(server) as stub,
    ):
        [worker] = server.children("worker")
        stream = stub.Generate(messages.GenerateRequest(**fields))
        parts = [next(stream)]
        os.kill(worker, signal.SIGKILL)
        parts += stream
        assert parts[-1].trace.attempts == 2
        assert "".join(part.text for part in parts) == generate(server, **fields)["text"]
