"""Starts the Canvass programs and makes Python clients for them, for tests and benchmarks."""

import contextlib
import functools
import importlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"


@functools.cache
def generated_modules() -> tempfile.TemporaryDirectory[str]:
    """A folder on the import path with the Python code of every .proto file."""
    out = tempfile.TemporaryDirectory()
    flags = [f"-I{ROOT / 'proto'}", f"--python_out={out.name}", f"--grpc_python_out={out.name}"]
    files = [str(path) for path in (ROOT / "proto").rglob("*.proto")]
    # In a process of its own: its copy of protobuf deadlocks beside the one libtorch loads.
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, *files], check=True)
    sys.path.append(out.name)
    if client := sys.modules.get("canvass"):  # It has looked for its other parts already.
        client.__path__.append(f"{out.name}/canvass")
    return out


def protocol(name: str) -> tuple[ModuleType, ModuleType]:
    """The messages and stubs generated from proto/NAME.proto."""
    generated_modules()
    module = name.replace("/", ".")
    return importlib.import_module(f"{module}_pb2"), importlib.import_module(f"{module}_pb2_grpc")


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    address: str
    log_path: Path

    def log(self) -> str:
        return self.log_path.read_text()

    def announced(self, phrase: str) -> str:
        """The address that follows a phrase in the log."""
        return re.split(r'[\s"]', self.log().split(phrase)[1])[0]

    @property
    def url(self) -> str:
        return self.announced("listening for HTTP on ")

    def children(self, name: str = "") -> list[int]:
        return children(self.process.pid, name)

    def peak_memory_bytes(self) -> int:
        return memory_bytes(self.process.pid, "VmHWM")


def children(parent_id: int, name: str = "") -> list[int]:
    """The ids of a process's children that have `name` in theirs, oldest first."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            pid, command, _, parent = stat.read_text().split()[:4]
            if parent == str(parent_id) and name in command:
                found.append(int(pid))
    return sorted(found)


def memory_bytes(pid: int, kind: str) -> int:
    """VmRSS is what a process has resident, mapped files included; VmHWM is the most so far."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{kind}:")[1].split()[0]) * 1024


@contextlib.contextmanager
def started(command: list[str], pass_fds: Sequence[int] = ()) -> Iterator[Server]:
    with tempfile.NamedTemporaryFile("a+") as log:
        process = subprocess.Popen(
            command, executable=BIN / command[0], stderr=log, pass_fds=pass_fds
        )
        try:
            yield Server(process, "", Path(log.name))
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            process.wait(timeout=60)


@contextlib.contextmanager
def run_listener(program: str, flags: Sequence[str], timeout: float) -> Iterator[Server]:
    ready, report = os.pipe()
    if not any(flag.startswith("--listen=") for flag in flags):
        flags = ["--listen=127.0.0.1:0", *flags]
    with (
        started([program, f"--ready-fd={report}", *flags], [report]) as server,
        open(ready) as pipe,
    ):
        os.close(report)
        server.address = (
            pipe.readline().strip() if select.select([pipe], [], [], timeout)[0] else ""
        )
        if not server.address:
            raise RuntimeError(f"{program} did not start: {server.log()}")
        yield server


def run_worker(*flags: str, timeout: float = 600) -> contextlib.AbstractContextManager[Server]:
    """A `canvass-worker` on a free loopback port, once it is ready."""
    return run_listener("canvass-worker", flags, timeout)


def run_scheduler(*flags: str, timeout: float = 60) -> contextlib.AbstractContextManager[Server]:
    """A `canvass-scheduler` on free loopback ports, once it is ready."""
    return run_listener("canvass-scheduler", ["--http-listen=127.0.0.1:0", *flags], timeout)


@contextlib.contextmanager
def run_server(*flags: str) -> Iterator[Server]:
    """`canvass serve` on free loopback ports, once it is ready."""
    with started(["canvass", "serve", "--port=0", *flags]) as server:
        while "serving gRPC on " not in server.log():
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.process.wait(timeout=0.05)
                raise RuntimeError(server.log())
        server.address = server.announced("serving gRPC on ")
        yield server


def post(url: str, body: dict[str, Any], key: str = "") -> Any:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def send_load(server: Server, *flags: str) -> dict[str, Any]:
    """The report of `canvass-load`."""
    command = [str(BIN / "canvass-load"), "--json", f"--server={server.address}", *flags]
    report: dict[str, Any] = json.loads(subprocess.check_output(command))
    return report
