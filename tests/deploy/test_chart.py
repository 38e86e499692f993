"""The Helm chart: what it renders, what a real API server makes of it, and its pods at work."""

import contextlib
import json
import signal
import ssl
import subprocess

import pytest
import yaml

from tests.deploy.cluster import NAMESPACE, run_cluster
from tests.deploy.manual import blocks
from tests.deploy.node import Node
from tests.deploy.programs import CHART, attempt, run
from tests.support.client import EXAMPLE, eventually, http
from tests.support.hub import COMMIT, MODEL, Hub
from tests.support.processes import BIN

EXAMPLES = CHART.parent / "examples"
NEXT_COMMIT = "decade" + "0" * 34


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with run_cluster(tmp_path_factory.mktemp("cluster")) as running:
        # The Prometheus Operator's two types, without their schemas.
        for kind in ("ServiceMonitor", "PrometheusRule"):
            schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
            version = {"name": "v1", "served": True, "storage": True}
            definition = {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
                "spec": {
                    "group": "monitoring.coreos.com",
                    "scope": "Namespaced",
                    "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                    "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
                },
            }
            running.kubectl("create", "-f-", stdin=json.dumps(definition))
        served = "/apis/monitoring.coreos.com/v1"
        eventually(lambda: running.call("GET", f"{served}/prometheusrules")[0] == 200)
        eventually(lambda: "prometheusrules" in running.kubectl("api-resources"))
        yield running


def render(example, *flags):
    values = f"--values={EXAMPLES / example}.yaml"
    return run("helm", "template", "canvass", CHART, f"--namespace={NAMESPACE}", values, *flags)


def objects(example, *flags):
    found = filter(None, yaml.safe_load_all(render(example, *flags)))
    return {(item["kind"], item["metadata"]["name"]): item for item in found}


@pytest.mark.parametrize("example", ["cpu", "gpu", "tensor-parallel"])
def test_the_api_server_accepts_each_example(cluster, example):
    flags = ["--dry-run=server", "--validate=strict", "--output=name"]
    accepted = cluster.kubectl("create", "-f-", *flags, stdin=render(example))
    assert len(accepted.splitlines()) == len(objects(example)) >= 10


def test_the_api_server_accepts_an_ingress_and_a_scheduler_autoscaler(cluster):
    flags = [
        "--set=ingress.host=a.example,ingress.tlsSecret=tls,scheduler.autoscaling.enabled=true"
    ]
    options = ["--dry-run=server", "--validate=strict", "--output=name"]
    accepted = cluster.kubectl("create", "-f-", *options, stdin=render("cpu", *flags))
    assert "ingress.networking.k8s.io/canvass" in accepted
    assert "horizontalpodautoscaler.autoscaling/canvass-scheduler" in accepted
    assert "replicas" not in objects("cpu", *flags)["Deployment", "canvass-scheduler"]["spec"]


def test_the_manuals_commands_run(cluster):
    script = "".join(block.script for block in blocks("docs/operations.md") if not block.excuse)
    run("bash", "-ec", script, env=cluster.env)
    kinds = cluster.kubectl("-ncanvass", "get", "hpa,servicemonitor,prometheusrule", "-oname")
    assert len(kinds.splitlines()) == 3


def test_a_gpu_pool_asks_for_a_gpu_for_each_rank_and_for_no_spare():
    found = objects("tensor-parallel")
    large, small = (found["Deployment", f"canvass-worker-{n}"]["spec"] for n in ("large", "small"))
    assert large["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
    assert small["strategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}
    [gpu], [cpu] = (pool["template"]["spec"]["containers"] for pool in (large, small))
    assert {"--device=cuda", "--tensor-parallel=4"} < set(gpu["args"])
    assert gpu["resources"]["limits"]["nvidia.com/gpu"] == 4
    assert "nvidia.com/gpu" not in cpu["resources"]["limits"]
    assert (gpu["image"], cpu["image"]) == (cpu["image"] + "-cuda", "canvass:0.1.0")
    assert "/dev/shm" in [mount["mountPath"] for mount in gpu["volumeMounts"]]
    for pool, model in {
        "large": "Qwen/Qwen3-32B",
        "small": "HuggingFaceTB/SmolLM2-360M-Instruct",
    }.items():
        [fetch] = found["Job", f"canvass-fetch-{pool}"]["spec"]["template"]["spec"]["containers"]
        assert fetch["args"] == [model]


def test_an_autoscaled_pool_leaves_its_size_to_the_queue():
    found = objects("gpu")
    assert "replicas" not in found["Deployment", "canvass-worker-default"]["spec"]
    [metric] = found["HorizontalPodAutoscaler", "canvass-worker-default"]["spec"]["metrics"]
    assert metric["pods"]["metric"]["name"] == "canvass_worker_queue_tokens"
    assert metric["pods"]["target"]["averageValue"] == "16384"


def test_a_calibration_reaches_the_scheduler():
    found = objects("cpu", "--set=calibration.configMap=fitted")
    pod = found["Deployment", "canvass-scheduler"]["spec"]["template"]["spec"]
    [volume] = [v["name"] for v in pod["volumes"] if v.get("configMap") == {"name": "fitted"}]
    [container] = pod["containers"]
    [folder] = [m["mountPath"] for m in container["volumeMounts"] if m["name"] == volume]
    assert f"--calibration={folder}/calibration.json" in container["args"]


def test_a_plain_install_needs_keys_and_an_upgrade_keeps_them(cluster):
    def secrets():
        names = ("plain-canvass-made-keys", "plain-canvass-made-link-keys")
        return [cluster.core("GET", f"secrets/{name}")["data"]["keys"] for name in names]

    idle = "--set=scheduler.replicas=0,poolDefaults.replicas=0"
    cluster.helm("install", "plain", CHART, idle)
    first = secrets()
    cluster.helm("upgrade", "plain", CHART, idle, "--set=image.tag=next")
    assert secrets() == first
    assert len(set(first)) == 2
    cluster.helm("uninstall", "plain")


@pytest.mark.parametrize("no_auth", [False, True])
def test_every_server_checks_its_callers_unless_told_not_to(no_auth):
    found = objects("cpu", f"--set=security.noAuth={str(no_auth).lower()}")
    for name, open_to_all in (("scheduler", no_auth), ("worker-default", False)):
        pod = found["Deployment", f"canvass-{name}"]["spec"]["template"]["spec"]
        flags = [argument.split("=")[0] for argument in pod["containers"][0]["args"]]
        assert ("--no-auth" in flags, "--api-keys" in flags) == (open_to_all, not open_to_all)
        for volume in pod["volumes"]:
            assert "secret" not in volume or ("Secret", volume["secret"]["secretName"]) in found


def test_only_schedulers_may_call_workers():
    found = objects("cpu")
    calls, scrapes = found["NetworkPolicy", "canvass-worker"]["spec"]["ingress"]
    schedulers = found["Deployment", "canvass-scheduler"]["spec"]["selector"]
    assert calls == {"ports": [{"port": "grpc"}], "from": [{"podSelector": schedulers}]}
    assert scrapes["ports"] == [{"port": "metrics"}]


def test_a_pool_can_override_a_default_with_zero_or_false():
    flags = ["poolDefaults.autoscaling.enabled=true", "pools.default.autoscaling.enabled=false"]
    found = objects("cpu", "--set=" + ",".join([*flags, "pools.default.replicas=0"]))
    assert found["Deployment", "canvass-worker-default"]["spec"]["replicas"] == 0


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("pools.default.replica=3", "replica"),
        ("pools.default.device=tpu", "/pools/default/device"),
        ("pools.Big_One.replicas=1", "Big_One"),
        ("pools.second.model=a/b", "set aliases.jev-latest"),
        ("calibration.configMap=fitted", "set a pool's model to the ID@COMMIT"),
        ("pools.default=null", "pools is empty"),
        ("security.requireClientCertificates=true", "needs security.tlsSecret"),
    ],
)
def test_bad_values_are_named(setting, complaint):
    done = attempt("helm", "template", CHART, f"--set={setting}")
    assert done.returncode == 1
    assert complaint in done.stderr


class HubWithTwoCommits(Hub):
    def answer_as_hub(self, request, name):
        commit = NEXT_COMMIT if NEXT_COMMIT in request.path else COMMIT
        request.path = request.path.replace(commit, COMMIT)
        status, headers, body = super().answer_as_hub(request, name)
        return status, headers | {"X-Repo-Commit": commit}, body


def create_secrets(cluster, folder):
    """One self-signed certificate serves as the authority, the servers' and the client's."""
    key, certificate = folder / "tls.key", folder / "tls.crt"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=canvass"
    names = ["-addext", "subjectAltName=DNS:canvass-worker"]
    run("openssl", *request.split(), *names, "-keyout", key, "-out", certificate)
    pem = {"tls.key": key.read_text(), "tls.crt": certificate.read_text()}
    secrets = {
        "tls": pem | {"ca.crt": pem["tls.crt"]},
        "keys": {"keys": "for-callers"},
        "link": {"keys": "for-schedulers"},
        "hub": {"token": "for-the-hub"},
    }
    for name, data in secrets.items():
        cluster.core("POST", "secrets", {"metadata": {"name": name}, "stringData": data})
    return certificate


def local_values(hub):
    """A GPU pool, which rolls with no spare, though its workers compute on the CPU."""
    flags = {"device": "cpu", "threads": 1, "short-profile-seconds": 0.1}
    pool = {"model": f"{MODEL}@{COMMIT}", "device": "cuda", "flags": flags}
    return {
        "pools": {"default": pool | {"replicas": 1, "discoverySeconds": 1}},
        "scheduler": {
            "replicas": 1,
            "listenHost": "$(POD_IP)",
            "flags": {"log-requests": "errors"},
        },
        "hub": {"endpoint": hub.endpoint, "tokenSecret": "hub"},
        "security": {
            "apiKeysSecret": "keys",
            "tlsSecret": "tls",
            "workerLink": {"keysSecret": "link", "tlsSecret": "tls"},
        },
    }


def wait_for_schedulers(node, pod, listed):
    """In a cluster, discoverySeconds is the time for this. Here no pause would be safe."""
    for scheduler in node.alive("scheduler"):
        if pod.component == "worker" and scheduler.listed:
            url, label = f"http://{scheduler.endpoint('metrics')}/metrics", pod.endpoint("grpc")
            eventually(lambda url=url, label=label: (f'"{label}"}} 1\n' in http(url)[2]) == listed)


@contextlib.contextmanager
def losing_no_request(scheduler, certificate):
    command = [BIN / "canvass-load", "--json", f"--server={scheduler.endpoint('grpc')}"]
    command += [f"--tls-ca={certificate}", "--tls-name=canvass-worker"]
    command += ["--concurrency=2", "--seconds=300", "--shape=state=200,questions=2"]
    key = {"CANVASS_API_KEY": "for-callers"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=key) as load:
        try:
            yield
        finally:
            load.send_signal(signal.SIGINT)
        total = json.load(load.stdout)["total"]
    print(total)
    assert total["errors"] == {}
    assert total["answered"] == total["sent"] > 100


def test_scaling_upgrading_and_rolling_back_lose_no_request(cluster, tiny_model, tmp_path):
    certificate = create_secrets(cluster, tmp_path)
    trust = ssl.create_default_context(cafile=certificate)
    trust.check_hostname = False
    node = Node(cluster, tmp_path, gpus=2)
    node.settle = lambda pod, listed: wait_for_schedulers(node, pod, listed)

    def ask(key="for-callers"):
        url = f"https://{node.alive('scheduler')[0].endpoint('http')}/v1/systemone"
        return http(url, EXAMPLE.read_bytes(), {"Authorization": f"Bearer {key}"}, context=trust)

    def has_workers(count, commit):
        pods = node.alive("worker") + node.alive("scheduler")
        wanted = [pod for pod in pods if f"--model={MODEL}@{commit}" in pod.container["args"]]
        return len(wanted) == count == len(pods) - 1 and all(pod.listed for pod in pods)

    def change(*arguments, workers, commit):
        """Runs helm, and gives what then happened on the node."""
        before = len(node.events)
        cluster.helm(*arguments)
        eventually(lambda: has_workers(workers, commit), seconds=150)
        assert ask()[2]["x_revision"] == commit
        return node.events[before:]

    with HubWithTwoCommits(tiny_model).running() as hub, node.running():
        (tmp_path / "values.json").write_text(json.dumps(local_values(hub)))
        release = ["canvass", CHART, f"--values={tmp_path}/values.json"]
        two = [*release, "--set=pools.default.replicas=2"]
        change("install", *release, workers=1, commit=COMMIT)
        assert ask("for-schedulers")[0] == 401
        assert set(hub.headers_sent_to("hub", "Authorization")) == {"Bearer for-the-hub"}

        with losing_no_request(node.alive("scheduler")[0], certificate):
            change("upgrade", *two, workers=2, commit=COMMIT)
            newer = f"--set=pools.default.model={MODEL}@{NEXT_COMMIT}"
            upgrade = change("upgrade", *two, newer, workers=2, commit=NEXT_COMMIT)
            rollback = change("rollback", "canvass", workers=2, commit=COMMIT)
            change("upgrade", *release, workers=1, commit=COMMIT)

    one_at_a_time = [("worker", 0), ("worker", "started")] * 2
    assert upgrade == [("fetch", "started"), ("fetch", 0), *one_at_a_time]
    assert rollback == one_at_a_time
