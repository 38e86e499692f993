"""What a cluster's own rules ask of the chart."""

import json
import re

import pytest

from tests.deploy.programs import CHART, attempt, run
from tests.deploy.test_chart import objects
from tests.support.processes import BIN


@pytest.mark.parametrize("program", ["scheduler", "worker"])
def test_the_schema_knows_every_flag_and_no_other(program):
    definitions = json.loads((CHART / "values.schema.json").read_text())["definitions"]
    text = run(BIN / f"canvass-{program}", "--help")
    flags = set(re.findall(r"^\s+(?:-\w,\s+)?--([a-z][\w-]*)", text, re.MULTILINE))
    known = definitions[f"{program}Flags"]["propertyNames"]["enum"]
    assert set(known) == flags - {"help", "version", "completion"}


def test_a_misspelt_flag_fails_before_anything_is_replaced():
    done = attempt("helm", "template", "canvass", CHART, "--set=pools.default.flags.cache-sise=1")
    assert done.returncode != 0
    assert "cache-sise" in done.stderr


def test_the_fetch_job_has_the_pools_draft_model_variables_and_volumes():
    pool = {
        "flags": {"draft-model": "acme/draft"},
        "env": [{"name": "HTTPS_PROXY", "value": "proxy"}],
        "volumes": [{"name": "certificates", "emptyDir": {}}],
        "volumeMounts": [{"name": "certificates", "mountPath": "/certificates"}],
    }
    found = objects("gpu", f"--set-json=poolDefaults={json.dumps(pool)}")
    [pod] = [job["spec"]["template"]["spec"] for (kind, _), job in found.items() if kind == "Job"]
    [container] = pod["containers"]
    assert container["args"][1] == "acme/draft"
    assert pool["env"][0] in container["env"]
    assert pool["volumes"][0] in pod["volumes"]
    assert pool["volumeMounts"][0] in container["volumeMounts"]


def test_pods_take_labels_an_account_contexts_and_init_containers():
    own = {
        "podLabels": {"team": "search", "app.kubernetes.io/name": "other"},
        "serviceAccountName": "runner",
        "podSecurityContext": {"fsGroup": 7},
        "securityContext": {"readOnlyRootFilesystem": False},
        "initContainers": [{"name": "first", "image": "first"}],
    }
    flags = [f"--set-json={part}={json.dumps(own)}" for part in ("scheduler", "poolDefaults")]
    deployments = [
        item for (kind, _), item in objects("cpu", *flags).items() if kind == "Deployment"
    ]
    assert len(deployments) == 2
    for deployment in deployments:
        labels = deployment["spec"]["template"]["metadata"]["labels"]
        assert labels == deployment["spec"]["selector"]["matchLabels"] | {"team": "search"}
        pod = deployment["spec"]["template"]["spec"]
        assert (pod["serviceAccountName"], pod["initContainers"]) == (
            "runner",
            own["initContainers"],
        )
        assert {"fsGroup": 7, "runAsNonRoot": True}.items() <= pod["securityContext"].items()
        assert pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"] is False


def test_a_worker_with_its_own_cache_requests_room_for_it():
    def requests(*flags):
        pod = objects("cpu", *flags)["Deployment", "canvass-worker-default"]["spec"]["template"]
        return pod["spec"]["containers"][0]["resources"].get("requests", {})

    assert requests()["ephemeral-storage"] == "10Gi"
    assert "ephemeral-storage" not in requests("--set=modelCache.persistent=true")
