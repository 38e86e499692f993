"""Runs the outside programs that tests/deploy/tools.sh installs."""

import contextlib
import os
import random
import shutil
import socket
import subprocess

import pytest

from tests.support.processes import ROOT

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "canvass"


def need(*programs):
    """Skips the test unless all are on PATH."""
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"not on PATH: {', '.join(missing)}; see tests/deploy/tools.sh")


def attempt(*command, stdin=None, env=None, cwd=ROOT):
    need(str(command[0]))
    return subprocess.run(
        list(map(str, command)),
        input=stdin or "",
        env=os.environ | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )


def run(*command, **options):
    """The output of a command that must succeed."""
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def need_namespaces():
    trial = attempt("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true")
    if trial.returncode != 0:
        pytest.skip(f"bwrap cannot make namespaces here: {trial.stderr}")


@contextlib.contextmanager
def daemon(log, *command):
    """Runs a server whose files are thrown away, and so need not be stopped gently."""
    need(command[0])
    with open(log, "w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def free_ports(count):
    """For programs that cannot take port 0. They lie below those that the kernel hands out."""
    found = []
    for port in random.SystemRandom().sample(range(20000, 30000), 1000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            found.append(port)
        if len(found) == count:
            break
    return found
