"""Runs a server on this machine for the length of a `with` block."""

import contextlib
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from canvass.answers import CanvassError
from canvass.client import Client


@contextlib.contextmanager
def serve(model: str | os.PathLike[str] | None = None, *flags: str) -> Iterator[Client]:
    """Starts `canvass serve` on free loopback ports, and gives a client once it is ready.

    The flags are that command's. A model that is not in the cache is downloaded first.
    """
    folders = [sysconfig.get_path("scripts"), os.environ.get("PATH", "")]
    program = shutil.which("canvass", path=os.pathsep.join(folders))
    if program is None:
        raise CanvassError("the `canvass` program is not on PATH; install canvass-server")
    command = [program, "serve", "--port=0", "--http-port=0", *flags]
    command += [] if model is None else [f"--model={os.fspath(model)}"]
    with (
        tempfile.NamedTemporaryFile("a") as file,
        subprocess.Popen(command, stderr=file) as server,
    ):
        try:
            while "serving gRPC on " not in (log := Path(file.name).read_text(errors="replace")):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    server.wait(timeout=0.1)
                    raise CanvassError(Path(file.name).read_text(errors="replace")[-2000:].strip())
            [url] = re.findall(r'listening for HTTP on ([^\s"]+)', log)
            with Client(url, trust_env=False) as client:
                yield client
        finally:
            server.terminate()
