"""The dashboards and alerts, against a real Prometheus."""

import contextlib
import json
import math
import re
import urllib.parse

import pytest
import yaml

from deploy.grafana import dashboards
from tests.deploy.programs import CHART, DEPLOY, daemon, free_ports, need, run
from tests.support import cases
from tests.support.client import connect, eventually, http, yes_no
from tests.support.processes import ROOT, run_scheduler, run_worker, send_load

RULES = yaml.safe_load((CHART / "alerts.yml").read_text())["groups"][0]["rules"]
ALERT_TESTS = ROOT / "tests" / "deploy" / "alerts_test.yml"
TOPIC = {"topic": cases.QUESTIONS["topic"]}
BOARDS = sorted(dashboards.FOLDER.glob("*.json"))


def queries(board):
    """The row, panel and expression of each query."""
    for panel in json.loads(board.read_text())["panels"]:
        if panel["type"] == "row":
            row = panel["title"]
        for target in panel.get("targets", []):
            yield row, panel["title"], target["expr"]


@pytest.fixture(scope="module")
def query(tiny_model, tmp_path_factory):
    """Asks a Prometheus that has the compose file's settings, and has watched a loaded server."""
    need("prometheus")
    folder = tmp_path_factory.mktemp("prometheus")
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def query(expression, model=".*"):
        for name, value in (("namespace", ".*"), ("model", model), ("__rate_interval", "10m")):
            expression = expression.replace(f"${name}", value)
        reply = http(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}")[2]
        assert reply["status"] == "success", reply
        return [float(series["value"][1]) for series in reply["data"]["result"]]

    def has_scraped(expression):
        with contextlib.suppress(OSError, TypeError):  # While it starts.
            return query(expression)

    sets = folder / "set.json"
    labelled = cases.write(folder / "cases.jsonl", cases.make(100, 1, TOPIC, noise=0))
    cases.succeed(
        "calibrate", labelled, f"--model={tiny_model}", "--name=t", "--max-loss=0.2", "-o", sets
    )
    exposed = "--metrics-listen=127.0.0.1:0"
    with (
        run_worker(f"--model={tiny_model}", "--threads=1", exposed) as worker,
        run_scheduler(f"--worker={worker.address}", f"--calibration={sets}", exposed) as scheduler,
    ):
        config = yaml.safe_load((DEPLOY / "compose" / "prometheus.yml").read_text())
        config["global"] |= {"scrape_interval": "1s"}
        config["rule_files"] = [str(CHART / "alerts.yml")]
        for job, server in zip(config["scrape_configs"], (scheduler, worker), strict=True):
            job.pop("dns_sd_configs", None)
            job["static_configs"] = [{"targets": [server.announced("serving metrics on http://")]}]
        (folder / "config.yml").write_text(yaml.safe_dump(config))
        flags = [f"--config.file={folder}/config.yml", f"--storage.tsdb.path={folder}/data"]
        with daemon(folder / "log", "prometheus", *flags, f"--web.listen-address={address}"):
            # A rate needs two scrapes, with answers before the first and between them.
            answered = 0
            for rounds in (1, 2):
                shapes = ["--shape=state=40,questions=1", "--shape=state=40,questions=8,states=1"]
                answered += send_load(scheduler, "--seconds=0.5", *shapes)["total"]["answered"]
                # However slow the machine, some series then has answers in both rounds.
                with connect(scheduler) as stub:
                    stub.Answer(yes_no("Late.", options={"strategy": "STRATEGY_FORK_KV"}))
                prompt = {"prompt": "Hello", "max_new_tokens": 4, "ignore_eos": True}
                assert http(f"{scheduler.url}/v1/generate", prompt)[0] == 200
                by_name = {"state": "", "x_set": "t"}  # It is escalated, and so makes two jobs.
                assert http(f"{scheduler.url}/v1/systemone", by_name)[0] == 200
                answered += 3
                for expression in (
                    f"sum(canvass_requests_total{{method!='CountTokens'}}) == {answered}",
                    f"sum(canvass_worker_requests_total) == {answered + rounds}",
                ):
                    eventually(lambda expression=expression: has_scraped(expression))
            yield query


def test_the_committed_dashboards_are_the_generated_ones():
    assert {board.name: board.read_text() for board in BOARDS} == dashboards.generate()


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board.stem)
@pytest.mark.parametrize("model", [".*", "tiny-qwen3"])
def test_every_query_gives_a_number(query, board, model):
    results = {
        (title, expression): query(expression, model)
        for row, title, expression in queries(board)
        if row != "GPU"
    }
    assert len(results) > 10
    assert [key for key, values in results.items() if not any(map(math.isfinite, values))] == []


def test_what_needs_a_gpu_or_a_fault_at_least_parses_and_names_real_metrics(query):
    expressions = [e for board in BOARDS for row, _, e in queries(board) if row == "GPU"]
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for expression in expressions + [rule["expr"] for rule in RULES]:
        query(expression)
        for name in re.findall(r"canvass_\w+", expression):
            assert f"`{name.removesuffix('_bucket')}" in manual


def test_each_alert_fires():
    tests = yaml.safe_load(ALERT_TESTS.read_text())["tests"]
    fired = {
        case["alertname"] for t in tests for case in t["alert_rule_test"] if case["exp_alerts"]
    }
    assert fired == {rule["alert"] for rule in RULES}
    run("promtool", "test", "rules", ALERT_TESTS)


def test_each_alert_has_a_runbook_entry():
    headings = re.findall(r"^### (Canvass\w+)", (ROOT / "docs" / "monitoring.md").read_text(), re.M)
    links = [f"docs/monitoring.md#{heading.lower()}" for heading in headings]
    assert [rule["annotations"]["runbook"] for rule in RULES] == links
