"""Other people's code, as oracles. Each is imported from its wheel, without what it depends on."""

import contextlib
import functools
import importlib
import os
import subprocess
import sys
import tempfile
import types
import zipfile
from pathlib import Path

# The requirement, the Python that it has a wheel for, and the part of the wheel that is used.
WHEELS = {
    "decider": ("decider-ai==1.10.0", "3.13", "decider/"),
    "sglang": ("sglang==1.0.1", "3.13", ("sglang/srt/entrypoints/", "sglang/srt/layers/pointer")),
    "mlx_decision": ("mlx-decision==1.0.0", "3.13", "mlx_decision/"),
    "awq": ("autoawq==0.2.7.post3", "3.13", "awq/"),
    "auto_gptq": ("auto-gptq==0.7.1", "3.11", "auto_gptq/nn_modules/"),
    "modelopt": ("nvidia-modelopt==0.49.0", "3.13", "modelopt/torch/quantization/"),
}


@functools.cache
def unpacked(package):
    requirement, python, part = WHEELS[package]
    folder = Path(os.environ["CONDA_PREFIX"]).parent / "oracles" / requirement
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent.parent) as scratch:
            flags = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={python}"]
            pip = [sys.executable, "-m", "pip", "download", *flags, f"--dest={scratch}"]
            subprocess.run([*pip, requirement], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                names = [name for name in wheel.namelist() if name.startswith(part)]
                wheel.extractall(f"{scratch}/files", names)
            folder.parent.mkdir(exist_ok=True)
            with contextlib.suppress(OSError):  # Another process has unpacked it meanwhile.
                Path(scratch, "files").rename(folder)
    return folder


def load(name, stand_ins=None):
    """Imports a module without running its packages. `stand_ins` has other modules' members."""
    parts = name.split(".")
    for depth in range(1, len(parts)):
        package = sys.modules.setdefault(own := ".".join(parts[:depth]), types.ModuleType(own))
        package.__path__ = [str(unpacked(parts[0]).joinpath(*parts[:depth]))]
    for other, members in (stand_ins or {}).items():
        vars(sys.modules.setdefault(other, types.ModuleType(other))).update(members)
    return importlib.import_module(name)
