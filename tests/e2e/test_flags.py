"""What every program's command line does alike: variables, help and completion."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.client import EXAMPLE, canvass, eventually, http, metric
from tests.support.processes import BIN, ROOT, run_scheduler, run_server, run_worker

PROGRAMS = ["canvass", "canvass-load", "canvass-scheduler", "canvass-worker"]
CAPACITY = ["capacity", ROOT / "tests" / "fixtures" / "profile-v1.json", "--json"]


def output(program, *arguments):
    return subprocess.check_output([BIN / program, *arguments], text=True)


def test_a_variable_stands_for_its_flag_and_the_flag_wins():
    def busy(*flags, **variables):
        return json.loads(canvass(*CAPACITY, *flags, env=variables).stdout)["busy_workers"]

    assert busy(CANVASS_RATE="3") == busy("--rate=3") != busy("--rate=5")
    assert busy("--rate=5", CANVASS_RATE="3") == busy("--rate=5")


def test_a_bad_variable_is_named_unless_variables_are_off():
    bad = {"CANVASS_HIT_RATIO": "7"}
    done = canvass(*CAPACITY, "--rate=1", env=bad)
    assert done.returncode == 2
    assert "CANVASS_HIT_RATIO" in done.stderr
    assert canvass("--no-env", *CAPACITY, "--rate=1", env=bad).returncode == 0


def test_variables_that_do_not_apply_to_a_remote_server_are_ignored(server):
    variables = {"CANVASS_SERVER": server.address, "CANVASS_DTYPE": "?", "CANVASS_JSON": "true"}
    done = canvass("ask", EXAMPLE, env=variables)
    assert json.loads(done.stdout)["model"] == "tiny-qwen3"


def test_serve_keeps_the_schedulers_variables_from_its_workers(tiny_model, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text("sesame\n")
    monkeypatch.setenv("CANVASS_API_KEYS", str(tmp_path / "keys"))
    monkeypatch.setenv("CANVASS_MODEL", str(tiny_model))
    monkeypatch.setenv("CANVASS_HTTP_PORT", "tcp://127.0.0.1:80")  # As Kubernetes would set it.
    with run_server() as server:
        url, body = f"{server.url}/v1/systemone", EXAMPLE.read_bytes()
        assert http(url, body)[0] == 403
        assert http(url, body, {"Authorization": "Bearer sesame"})[2]["model"] == "tiny-qwen3"


def test_a_flag_that_repeats_takes_a_list(tiny_model, monkeypatch):
    with run_worker(f"--model={tiny_model}") as one, run_worker(f"--model={tiny_model}") as two:
        monkeypatch.setenv("CANVASS_WORKER", f"{one.address} {two.address}")
        with run_scheduler() as scheduler:
            eventually(lambda: metric(scheduler, "worker_up") == 2)


@pytest.mark.parametrize("program", PROGRAMS)
def test_version(program):
    version = re.search(r"Canvass VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert output(program, "--version") == f"canvass {version}\n"


def test_every_command_shows_examples_with_flags_that_it_has():
    commands = re.findall(r"^  (\w+)  ", output("canvass", "--help"), re.MULTILINE)
    assert {"ask", "serve"} < set(commands)
    for command in [["canvass", name] for name in commands] + [[p] for p in PROGRAMS[1:3]]:
        flags, examples = output(*command, "--help").split("\nExamples:\n")
        examples = examples.split("\n\n")[0]
        assert " ".join(command) in examples
        assert set(re.findall(r"--[\w-]+", examples)) <= set(re.findall(r"--[\w-]+", flags))


def complete_in_bash(line):
    program, *_ = words = line.split(" ")
    script = f"""source <({program} --completion bash)
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _{program.replace("-", "_")}; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return ["bash", "-c", script, "-", *words]


def complete_in_fish(line):
    return ["fish", "-Nc", f"{line.split()[0]} --completion fish | source; complete -C '{line}'"]


@pytest.mark.parametrize("shell", [complete_in_bash, complete_in_fish])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("canvass se", ["serve"]),
        ("canvass serve --http-po", ["--http-port"]),
        ("canvass serve --log-requests e", ["errors"]),
        ("canvass-scheduler --worker-dn", ["--worker-dns"]),
    ],
)
def test_completion(shell, line, expected):
    command = shell(line)
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not on PATH")
    path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    found = subprocess.check_output(command, text=True, env=os.environ | path)
    assert [row.split("\t")[0] for row in found.splitlines()] == expected
