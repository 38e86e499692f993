import contextlib
import functools

import pytest

from tests.support import diffusion, models
from tests.support.processes import run_server


@pytest.fixture(scope="session", autouse=True)
def profile_dir(tmp_path_factory):
    """Keeps the tests' files out of the home folder, and their profiles brief."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CANVASS_PROFILE_DIR", str(tmp_path_factory.mktemp("profiles")))
        patch.setenv("CANVASS_WEIGHTS_DIR", str(tmp_path_factory.mktemp("weights")))
        patch.setenv("CANVASS_SHORT_PROFILE_SECONDS", "0.1")
        yield


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A folder with a tiny random Qwen3. Copy it before changing it."""
    return models.make_tiny("qwen3", tmp_path_factory.mktemp("models") / "tiny-qwen3")


@pytest.fixture(scope="session")
def server(tiny_model):
    with run_server(f"--model={tiny_model}", "--dtype=f32", "--threads=1") as running:
        yield running


@pytest.fixture(scope="session")
def denoiser_named(tmp_path_factory):
    """Gives the tiny diffusion model of that name. Copy its folder before changing it."""
    return functools.cache(lambda name: diffusion.make(name, tmp_path_factory.mktemp("models")))


@pytest.fixture(scope="module")
def diffusion_server(denoiser_named):
    """Gives a server of the tiny diffusion model of that name."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start(name):
            flags = denoiser_named(name).flags
            return stack.enter_context(run_server(*flags, "--dtype=f32", "--threads=1"))

        yield start
