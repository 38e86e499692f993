"""`canvass serve`: what stops it from starting, and how it looks after its processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import grpc
import pytest

from tests.support.client import EXAMPLE, ask, assert_fails, canvass, eventually
from tests.support.processes import ROOT, protocol, run_server

REQUEST = json.loads(EXAMPLE.read_text())


@pytest.fixture
def model(tiny_model, tmp_path):
    return Path(shutil.copytree(tiny_model, tmp_path / "model"))


def start(model, *flags):
    return canvass("serve", "--port=0", "--model", model, *flags)


def edit(path, changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def children(server, name=""):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            pid, command, _, parent = stat.read_text().split()[:4]
        except OSError:
            continue
        if parent == str(server.process.pid) and name in command:
            found.append(int(pid))
    return found


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def cpu_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))


def answers(server):
    return canvass("ask", EXAMPLE, "--server", server.address).returncode == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba"}, 'unknown model type "mamba"; supported: a2d-qwen2, '),
        ({"rope_parameters": {"rope_type": "dynamic"}}, 'unsupported RoPE type "dynamic"'),
        ({"quantization_config": {"quant_method": "hqq"}}, 'quant_method is "hqq" are not read'),
        ({"hidden_size": "wide"}, 'hidden_size must be a positive integer, not "wide"'),
        ({"num_hidden_layers": 4}, "tensor model.layers.3.input_layernorm.weight is missing"),
        ({"intermediate_size": 99}, "has shape [100, 72], but config.json implies [99, 72]"),
    ],
)
def test_a_configuration_that_cannot_be_run(model, changes, message):
    edit(model / "config.json", changes)
    assert_fails(start(model), message)


@pytest.mark.parametrize("size", [0, 100, -1])
def test_a_truncated_weights_file(model, size):
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:size])
    assert_fails(start(model), f"{weights}: the file is truncated")


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_file(model, name):
    (model / name).unlink()
    assert_fails(start(model), f"has no {name}")


def test_an_unsupported_tokenizer(model):
    edit(model / "tokenizer.json", {"normalizer": {"type": "Lowercase"}})
    assert_fails(start(model), 'tokenizer.json: unsupported normalizer {"type":"Lowercase"}')


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--dtype=int4", 'dtype "int4" is not available'),
        ("--device=tpu", 'device "tpu" is not available'),
        ("--cache-size=10", "a cache of 10 bytes is too small"),
    ],
)
def test_a_setting_that_cannot_be_met(tiny_model, flag, message):
    assert_fails(start(tiny_model, flag), message)


def test_a_taken_port(server, tiny_model):
    with socket.create_server(("127.0.0.1", 0)) as other:
        for port in (other.getsockname()[1], server.address.split(":")[1]):
            done = canvass("serve", "--port", port, "--model", tiny_model)
            assert_fails(done, f"cannot listen on 127.0.0.1:{port}: the port is already in use")
    assert answers(server)


def test_limits_follow_their_flags(tiny_model):
    flags = ["--max-options=400", "--max-request-tokens=3000", "--dtype=f32", "--cache-size=4MiB"]
    with run_server(f"--model={tiny_model}", *flags) as server:
        wide = {"type": "choice", "criteria": dict.fromkeys(map(str, range(300)))}
        request = {"state": "s", "questions": {"q": wide}}
        first = [f"--server={server.address}", "--layout=questions_first"]
        listed_twice = canvass("ask", "-", *first, stdin=json.dumps(request))
        assert_fails(listed_twice, "state_first may be shorter")
        reply = ask(server, request, "--layout=state_first")
        assert len(reply["answers"]["q"]["probabilities"]) == 300
        assert ask(server, request)["answers"] == reply["answers"]

        def refused(state, count):
            questions = [f"--yes-no=Is {i} prime?" for i in range(count)]
            return canvass("ask", "--server", server.address, "--state", state, *questions)

        assert_fails(refused("s", 300), "questions are too long", "the limit is 3000")
        # A token takes 3 layers x 2 heads x 32 x (key and value) x 4 bytes.
        assert_fails(refused("1" * 2800, 1), f"the limit is {(4 << 20) // 1536}")


def test_processes_that_die_are_restarted(tiny_model):
    with run_server(f"--model={tiny_model}", "--workers=2") as server:
        first, second = children(server, "worker")
        os.kill(first, signal.SIGKILL)
        assert len(ask(server, REQUEST)["answers"]) == 4

        for pid in (second, *children(server, "sched")):
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: len(set(children(server, "worker")) - {first, second}) == 2)
        eventually(lambda: answers(server))


def test_a_request_in_progress_outlasts_sigterm(tiny_model):
    pb, stubs = protocol("canvass/v1/canvass")
    question = {"id": "q", "instructions": {"text": "So?"}, "yes_no": {}}
    with (
        run_server(f"--model={tiny_model}", "--pass-tokens=1", "--threads=1") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        [worker] = children(server, "worker")
        idle = cpu_ticks(worker)
        request = pb.AnswerRequest(state={"text": "1" * 2000}, questions=[question])
        call = stubs.CanvassStub(channel).Answer.future(request, timeout=60)
        eventually(lambda: cpu_ticks(worker) > idle + 3)
        server.process.terminate()
        assert 0 < call.result().answers[0].yes_no.probability < 1
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_server(tiny_model, stop, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("t")))
    with run_server(f"--model={tiny_model}") as server:
        pids = children(server)
        assert len(pids) == 2
        server.process.send_signal(stop)
        assert server.process.wait(60) == (-stop if stop == signal.SIGKILL else 0)
        eventually(lambda: not any(map(running, pids)))


def test_installed_programs_run_outside_the_checkout(tiny_model, tmp_path):
    subprocess.run(["cmake", "--install", ROOT / "build", "--prefix", tmp_path], check=True)
    command = [tmp_path / "bin" / "canvass", "ask", EXAMPLE, "--json", "--model", tiny_model]
    reply = json.loads(subprocess.check_output(command, cwd=tmp_path, env={}))
    assert reply["answers"].keys() == REQUEST["questions"].keys()
    assert "torch" not in subprocess.check_output(
        ["ldd", tmp_path / "bin" / "canvass-scheduler"], text=True
    )


def test_a_trace_says_exact_only_for_kernels_with_identical_bits(server, tiny_model):
    assert ask(server, REQUEST)["x_trace"]["consistency"] == "exact"
    with run_server(f"--model={tiny_model}", "--plain-kernels") as plain:
        assert ask(plain, REQUEST)["x_trace"]["consistency"] == "isolated"
