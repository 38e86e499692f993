"""What can be checked of the images and the compose file with no container engine."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.deploy.programs import CHART, DEPLOY, need, run
from tests.support.client import http
from tests.support.processes import BIN, ROOT, run_server

COMPOSE = DEPLOY / "compose"


def compose(*files):
    flags = [f"--file={COMPOSE / file}" for file in files]
    return json.loads(run("docker-compose", *flags, "config", "--format=json"))["services"]


def test_the_dockerfile_and_the_scripts_pass_their_linters():
    run("hadolint", DEPLOY / "images" / "Dockerfile")
    scripts = [
        "deploy/images/build.sh",
        "tests/deploy/tools.sh",
        ".ci/run",
        *ROOT.glob("packaging/*.sh"),
    ]
    run("shellcheck", *scripts, *ROOT.glob("examples/clients/*.sh"))


@pytest.mark.parametrize("program", ["canvass", "canvass-load", "canvass-scheduler"])
def test_the_programs_of_the_schedulers_image_need_no_libtorch(program):
    libraries = run("ldd", BIN / program)
    assert "libgrpc" in libraries
    assert "libtorch" not in libraries


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "cuda.yaml"]])
def test_compose_names_files_stages_and_flags_that_exist(files):
    services = compose(*files)
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or Path(volume["source"]).exists()
    for service in (services["scheduler"], services["worker"]):
        build = service["build"]
        assert f" AS {build['target']}\n" in Path(build["context"], build["dockerfile"]).read_text()
        flags = [argument.split("=")[0] for argument in service["command"]] + [
            name.replace("CANVASS_", "--").replace("_", "-").lower()
            for name in service.get("environment", {})
            if name.startswith("CANVASS_")
        ]
        assert set(flags) <= set(run(BIN / service["entrypoint"][0], "--help").split())


def test_the_images_own_command_starts_a_server_that_needs_a_key(tiny_model, tmp_path):
    line = (DEPLOY / "images" / "Dockerfile").read_text().rpartition("\nCMD ")[2]
    _, *flags = json.loads(line.replace("/cache", str(tmp_path)))
    with run_server(f"--model={tiny_model}", *flags) as server:
        url = server.url.replace("0.0.0.0", "127.0.0.1") + "/v1/models"
        key = {"Authorization": f"Bearer {(tmp_path / 'keys').read_text().strip()}"}
        assert (http(url)[0], http(url, headers=key)[0]) == (403, 200)


def test_prometheus_accepts_the_compose_configuration(tmp_path):
    for file in (COMPOSE / "prometheus.yml", CHART / "alerts.yml"):
        shutil.copy(file, tmp_path)
    run("promtool", "check", "config", tmp_path / "prometheus.yml")


def test_the_chart_and_compose_use_the_programs_version():
    version = re.search(r"Canvass VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert compose("compose.yaml")["worker"]["image"] == f"canvass:{version}"
    assert compose("compose.yaml", "cuda.yaml")["worker"]["image"] == f"canvass:{version}-cuda"


def test_the_release_script_checks_the_versions_and_packs_the_chart(tmp_path):
    need("helm")
    run(ROOT / "packaging" / "release.sh", tmp_path, "chart")
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=tmp_path).endswith(".tgz: OK\n")
