"""Runs the commands that the manual shows, and checks its links."""

import functools
import os
import re
from pathlib import Path

import pytest

from docs import flags
from tests.deploy.manual import blocks
from tests.deploy.programs import need_namespaces, run
from tests.support import hub, models
from tests.support.processes import BIN, ROOT

PAGES = [
    "README.md",
    "CHANGELOG.md",
    *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")),
]
# Other tests run these two.
RUN_ELSEWHERE = {"docs/clients.md", "docs/operations.md"}
NEED_A_SERVER = {"docs/api.md", "docs/generation.md", "docs/scheduling.md"}
TAKES_MINUTES = re.compile(r"\./dev (bench|gpu-check|test)|--cuda|--device cuda")


def script(page):
    runnable = [b.script for b in blocks(page) if not (b.excuse or TAKES_MINUTES.search(b.script))]
    return "".join(runnable)


@pytest.fixture(scope="module")
def hub_cache(tiny_model, tmp_path_factory):
    """The tiny model, under the names of the real ones."""
    small = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]
    return hub.fill_cache(tmp_path_factory.mktemp("hub"), tiny_model, models.DEFAULT_MODEL, *small)


@pytest.mark.parametrize("page", [p for p in PAGES if script(p) and p not in RUN_ELSEWHERE])
def test_the_commands_run(page, hub_cache, tmp_path):
    need_namespaces()
    for name in ("build", "calibrations", "examples", "loadtest", "proto", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    env = {
        "ROOT": str(ROOT),
        "BIN": str(BIN),
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path),
        "CANVASS_DEV_CACHE": str(Path(os.environ["CONDA_PREFIX"]).parent),
        "CANVASS_SECONDS": "1",
        "HF_HUB_CACHE": str(hub_cache),
        "HF_HUB_OFFLINE": "1",
    }
    prelude = Path(__file__).with_name("manual_prelude.sh").read_text()
    text = prelude + "canvass serve\n" * (page in NEED_A_SERVER) + "set -x\n" + script(page)
    # The default ports are free in there, and every process ends with the shell.
    apart = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc"]
    run(*apart, "--die-with-parent", "bash", "-c", text, env=env, cwd=tmp_path)


@functools.cache
def flags_of(command):
    program, *words = command.split()
    return set(re.findall(r"--[\w-]+", run(BIN / program, *words, "--help")))


@pytest.mark.parametrize("page", PAGES)
def test_the_flags_exist_even_in_commands_that_are_not_run(page):
    text = "".join(block.script for block in blocks(page)).replace("\\\n", "")
    commands = r"(?:^|/)(canvass(?: [a-z]+|-load|-scheduler|-worker)) (.*)"
    for command, rest in re.findall(commands, text.replace("./dev run", "canvass"), re.MULTILINE):
        assert set(re.findall(r" (--[\w-]+)", f" {rest}")) <= flags_of(command), command


def test_the_flag_reference_is_the_generated_one_and_has_every_flag():
    assert flags.PAGE.read_text() == flags.generate()
    listed = set(re.findall(r"^- `(--[\w-]+)", flags.PAGE.read_text(), re.MULTILINE))
    for command in ("canvass serve", "canvass distill", "canvass tune", "canvass-scheduler"):
        assert flags_of(command) - listed <= {"--some-flag", *flags.EVERYWHERE}


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", (ROOT / page).read_text()
    ):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
