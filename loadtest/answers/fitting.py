"""Runs `canvass calibrate` and `canvass eval` as a user would, and keeps the model's replies."""

import argparse
import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loadtest.answers import cases
from tests.support.processes import BIN, run_server

MAX_ERROR = 0.05

Rows = list[dict[str, Any]]


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = cases.parser(description)
    flags.add_argument("--labels", type=int, default=300, help="the cases to fit on")
    flags.add_argument("--server", help="the gRPC address of a running server, in place of --model")
    return flags


@contextlib.contextmanager
def server_flag(options: argparse.Namespace) -> Iterator[str]:
    if options.server:
        yield f"--server={options.server}"
        return
    with run_server(f"--model={options.model}", f"--dtype={options.dtype}") as server:
        yield f"--server={server.address}"


class FittedSet:
    """A named set with `--max-error`. `flags` go to both commands."""

    def __init__(self, name: str, train: Rows, *flags: str) -> None:
        cases.REPLIES.mkdir(parents=True, exist_ok=True)
        self.flags = [*flags, f"--replies={cases.REPLIES / name}.replies"]
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "set.json"
        self.run("calibrate", train, f"--name={name}", f"--max-error={MAX_ERROR}", f"-o{self.path}")

    def run(self, command: str, rows: Rows, *flags: str) -> str:
        path = Path(self.folder.name) / "cases.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        arguments = [str(BIN / "canvass"), command, str(path), *self.flags, *flags]
        done = subprocess.run(arguments, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return done.stdout

    def evaluate(self, test: Rows) -> Any:
        return json.loads(self.run("eval", test, "--json", f"--calibration={self.path}"))
