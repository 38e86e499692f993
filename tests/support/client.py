"""The product as its users run it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import grpc

from tests.support.processes import BIN, ROOT, protocol

EXAMPLE = ROOT / "examples" / "ticket.json"


def canvass(*arguments, stdin="", env=None):
    return subprocess.run(
        [BIN / "canvass", *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | (env or {}),
    )


def ask(server, request, *flags):
    done = canvass(
        "ask", "-", "--json", "--server", server.address, *flags, stdin=json.dumps(request)
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def probabilities(reply):
    """Every probability of a reply, by question and outcome."""
    return {
        (name, outcome): p
        for name, answer in reply["answers"].items()
        for outcome, p in (answer.get("probabilities") or {"yes": answer["noul"]}).items()
    }


def assert_fails(done, *phrases):
    assert done.returncode == 1, done.stderr
    assert done.stdout == ""
    for phrase in phrases:
        assert phrase in done.stderr


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def http(url, body=None, headers=None, method=None, context=None):
    """The status, headers and body of a reply, with JSON parsed."""
    if isinstance(body, dict):
        body = json.dumps(body).encode()
    request = urllib.request.Request(url, body, headers or {}, method=method)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    try:
        reply = opener.open(request, timeout=60)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        text = reply.read().decode()
    is_json = reply.headers["Content-Type"] == "application/json"
    return reply.status, reply.headers, json.loads(text) if is_json else text


def generate(server, **request):
    status, _, reply = http(f"{server.url}/v1/generate", request)
    assert status == 200, reply
    return reply


def metric(server, name, **labels):
    """The sum of the series of that name that have those labels. `server` may be a URL."""
    url = server if isinstance(server, str) else server.url
    wanted = [f'{key}="{value}"' for key, value in labels.items()]
    return sum(
        float(line.split()[-1])
        for line in http(f"{url}/metrics")[2].splitlines()
        if re.match(rf"canvass_{name}[ {{]", line) and all(label in line for label in wanted)
    )


@contextlib.contextmanager
def connect(server):
    """A generated gRPC client."""
    with grpc.insecure_channel(server.address) as channel:
        yield protocol("canvass/v1/canvass")[1].CanvassStub(channel)


def yes_no(state, questions=1, **fields):
    """An AnswerRequest."""
    asked = [
        {"id": f"q{i}", "instructions": {"text": f"{i}: is it so?"}, "yes_no": {}}
        for i in range(questions)
    ]
    messages = protocol("canvass/v1/canvass")[0]
    return messages.AnswerRequest(state={"text": state}, questions=asked, **fields)


def has_stopped(pid):
    """A signal stops the threads one by one, and those that are left can still answer a call."""
    states = set()
    with contextlib.suppress(OSError):  # A thread has ended meanwhile.
        threads = Path(f"/proc/{pid}/task").glob("*/stat")
        states = {stat.read_text().rpartition(")")[2].split()[0] for stat in threads}
    return bool(states) and states <= {"T", "Z"}


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        eventually(lambda: has_stopped(pid))
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def probe(command, path, items):
    program = ["prompt_probe"] if command == "prompts" else ["probe", command]
    done = subprocess.run(
        [ROOT / "build" / "tests" / program[0], *program[1:], path],
        input="".join(json.dumps(item) + "\n" for item in items),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]
