"""A real Kubernetes control plane on loopback, with no nodes."""

import contextlib
import json
import secrets
import ssl

from tests.deploy.programs import daemon, free_ports, need, run
from tests.support.client import eventually, http

NAMESPACE = "serving"


class Cluster:
    def __init__(self, folder, port):
        self.folder, self.url, self.token = folder, f"https://127.0.0.1:{port}", secrets.token_hex()
        self.authority = folder / "certs" / "apiserver.crt"
        self.config = folder / "kubeconfig"
        server = {"server": self.url, "certificate-authority": str(self.authority)}
        context = {"cluster": "c", "user": "u", "namespace": NAMESPACE}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "c", "cluster": server}],
            "users": [{"name": "u", "user": {"token": self.token}}],
            "contexts": [{"name": "x", "context": context}],
            "current-context": "x",
        }
        self.config.touch(0o600)
        self.config.write_text(json.dumps(config))
        self.env = {"KUBECONFIG": str(self.config), "KUBECACHEDIR": str(folder / "cache")}

    def call(self, method, path, body=None):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{kind}"}
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.authority)
        status, _, reply = http(self.url + path, body, headers, method, context)
        return status, reply

    def core(self, method, path, body=None):
        """Calls the core API within the namespace."""
        status, reply = self.call(method, f"/api/v1/namespaces/{NAMESPACE}/{path}", body)
        assert status < 300, reply
        return reply

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self.call("GET", "/readyz")[0] == 200

    def kubectl(self, *arguments, stdin=None):
        return run("kubectl", "--warnings-as-errors", *arguments, stdin=stdin, env=self.env)

    def helm(self, *arguments):
        return run("helm", *arguments, env=self.env)


@contextlib.contextmanager
def run_cluster(folder):
    """Its namespace admits only pods that meet the strictest Pod Security Standard."""
    need("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm")
    client, peer, port = free_ports(3)
    cluster = Cluster(folder, port)
    (folder / "tokens").write_text(f"{cluster.token},tester,1,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
    store = f"http://127.0.0.1:{client}"
    etcd = [
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
        "--unsafe-no-fsync",
    ]
    api = [
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        f"--cert-dir={folder}/certs",
        f"--token-auth-file={folder}/tokens",
        f"--service-account-key-file={folder}/accounts.key",
        f"--service-account-signing-key-file={folder}/accounts.key",
        f"--service-account-issuer={cluster.url}",
        "--service-cluster-ip-range=192.0.2.0/24",
        "--endpoint-reconciler-type=none",
        "--disable-admission-plugins=ServiceAccount",
    ]
    controllers = [
        f"--kubeconfig={cluster.config}",
        "--controllers=deployment,replicaset,job",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    with (
        daemon(folder / "etcd.log", "etcd", *etcd),
        daemon(folder / "api.log", "kube-apiserver", *api),
    ):
        eventually(cluster.is_ready, seconds=180)
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        namespace = {"metadata": {"name": NAMESPACE, "labels": labels}}
        assert cluster.call("POST", "/api/v1/namespaces", namespace)[0] == 201
        with daemon(folder / "controllers.log", "kube-controller-manager", *controllers):
            yield cluster
