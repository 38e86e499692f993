"""Starts the Canvass programs and makes Python clients for them. The tests use this too."""

import contextlib
import functools
import importlib
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / "build" / "bin"


@functools.cache
def protocol(name: str) -> tuple[ModuleType, ModuleType]:
    """The messages and stubs generated from proto/NAME.proto."""
    with tempfile.TemporaryDirectory() as out:
        flags = [f"-I{ROOT / 'proto'}", f"--python_out={out}", f"--grpc_python_out={out}"]
        # In a process of its own: its copy of protobuf deadlocks beside the one libtorch loads.
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *flags, f"{name}.proto"], check=True
        )
        sys.path.append(out)
        try:
            module = name.replace("/", ".")
            return (
                importlib.import_module(f"{module}_pb2"),
                importlib.import_module(f"{module}_pb2_grpc"),
            )
        finally:
            sys.path.remove(out)


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    address: str

    def peak_memory_bytes(self) -> int:
        """The most it has had resident, mapped files included."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024


@contextlib.contextmanager
def stopping(process: subprocess.Popen[bytes]) -> Iterator[None]:
    try:
        yield
    finally:
        process.terminate()
        process.wait(timeout=60)


@contextlib.contextmanager
def run_worker(*flags: str, timeout: float = 600) -> Iterator[Server]:
    """A `canvass-worker` on a free loopback port, once it is ready."""
    ready, report = os.pipe()
    command = [str(BIN / "canvass-worker"), "--listen=127.0.0.1:0", f"--ready-fd={report}", *flags]
    process = subprocess.Popen(command, pass_fds=[report])
    os.close(report)
    with stopping(process), open(ready) as pipe:
        address = pipe.readline().strip() if select.select([pipe], [], [], timeout)[0] else ""
        if not address:
            raise RuntimeError("the worker did not start")
        yield Server(process, address)


@contextlib.contextmanager
def run_server(*flags: str) -> Iterator[Server]:
    """`canvass serve` on a free loopback port, once it is ready."""
    with tempfile.NamedTemporaryFile("a+") as log:
        process = subprocess.Popen([BIN / "canvass", "serve", "--port=0", *flags], stderr=log)
        with stopping(process):
            while "serving gRPC on " not in (text := Path(log.name).read_text()):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(timeout=0.05)
                    raise RuntimeError(Path(log.name).read_text())
            yield Server(process, text.split("serving gRPC on ")[1].split()[0])
