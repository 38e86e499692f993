"""The product as its users run it."""

import json
import os
import subprocess
import time

from loadtest.processes import BIN, ROOT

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


def probe(command, path, items):
    done = subprocess.run(
        [ROOT / "build" / "tests" / "probe", command, path],
        input="".join(json.dumps(item) + "\n" for item in items),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
