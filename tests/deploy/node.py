"""Stands in for a kubelet and cluster DNS.

Each pod becomes a local process with an address of its own on loopback. It gets the pod's command,
variables, volumes, user, probes and stop sequence, on a read-only file system that holds only the
programs and their libraries. A pod waits until the node has as many free GPUs as it asks for,
though they exist only as a count. Images, resource limits and network policies are not applied.
"""

import base64
import contextlib
import datetime
import itertools
import json
import os
import random
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.deploy.cluster import NAMESPACE
from tests.deploy.programs import need_namespaces
from tests.support.client import eventually, http
from tests.support.processes import BIN


class Node:
    def __init__(self, cluster, folder, gpus):
        self.cluster, self.folder = cluster, folder
        self.gpus = threading.Semaphore(gpus)
        self.pods = {}
        self.events = []  # (component, "started" or an exit status)
        self.stopping = threading.Event()
        # Called with a pod that has entered or left DNS, and which it did. It may block.
        self.settle = lambda pod, listed: None
        subnet = f"127.{random.SystemRandom().randrange(16, 250)}.{os.getpid() % 250}"
        self.addresses = (f"{subnet}.{number}" for number in itertools.count(2))
        self.dns, self.dns_lock = folder / "dns", threading.Lock()
        self.dns.mkdir()
        (self.dns / "nsswitch.conf").write_text("hosts: files\n")
        (self.dns / "host.conf").write_text("multi on\n")

    @contextlib.contextmanager
    def running(self):
        need_namespaces()
        self.publish()
        with ThreadPoolExecutor(64) as self.threads:
            self.tasks = [self.threads.submit(self.watch)]
            try:
                yield self
            finally:
                self.stopping.set()
                for log in sorted(self.folder.glob("*.log")):
                    print(log.name, log.read_text()[-1500:], sep="\n")
        for task in self.tasks:
            task.result()

    def watch(self):
        while not self.stopping.wait(0.2):
            for item in self.cluster.core("GET", "pods")["items"]:
                name = item["metadata"]["name"]
                if name not in self.pods:
                    self.pods[name] = Pod(self, item)
                    self.tasks.append(self.threads.submit(self.pods[name].live))
                if "deletionTimestamp" in item["metadata"]:
                    self.pods[name].deleted.set()

    def publish(self):
        """Gives each headless Service's name the addresses of the ready pods that it selects."""
        with self.dns_lock:
            lines = [
                f"{pod.address} {service['metadata']['name']}.{NAMESPACE}.svc.cluster.local.\n"
                for service in self.cluster.core("GET", "services")["items"]
                for pod in list(self.pods.values())
                if service["spec"]["clusterIP"] == "None" and pod.listed
                if service["spec"]["selector"].items() <= pod.labels.items()
            ]
            (self.dns / "new").write_text("".join(lines))
            (self.dns / "new").replace(self.dns / "hosts")

    def alive(self, component):
        for task in self.tasks:
            if task.done():
                task.result()
        return [p for p in list(self.pods.values()) if p.component == component and not p.gone]


class Pod:
    def __init__(self, node, item):
        self.node, self.core, self.spec = node, node.cluster.core, item["spec"]
        self.name, self.labels = item["metadata"]["name"], item["metadata"]["labels"]
        self.component = self.labels["app.kubernetes.io/component"]
        [self.container] = self.spec["containers"]
        self.address = next(node.addresses)
        self.deleted = threading.Event()
        self.listed = self.gone = False

    def endpoint(self, port):
        [number] = [p["containerPort"] for p in self.container["ports"] if p["name"] == port]
        return f"{self.address}:{number}"

    def secret(self, name):
        data = self.core("GET", f"secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def variable(self, entry):
        match entry:
            case {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}:
                return self.address
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return self.secret(name)[key]
        return entry["value"]

    def volume(self, name):
        files = {}
        match next(volume for volume in self.spec["volumes"] if volume["name"] == name):
            case {"persistentVolumeClaim": {"claimName": claim}}:
                self.core("GET", f"persistentvolumeclaims/{claim}")
                (self.node.folder / claim).mkdir(exist_ok=True)
                return self.node.folder / claim
            case {"secret": {"secretName": secret}}:
                files = self.secret(secret)
            case {"configMap": {"name": config}}:
                files = self.core("GET", f"configmaps/{config}")["data"]
            case other:
                assert "emptyDir" in other
        folder = Path(tempfile.mkdtemp(dir=self.node.folder))
        for file, text in files.items():
            (folder / file).write_text(text)
        return folder

    def sandbox(self):
        words = ["bwrap", "--die-with-parent", "--unshare-user", "--clearenv", "--dev", "/dev"]
        words += ["--uid", self.spec["securityContext"]["runAsUser"]]
        for path in ("/usr", "/bin", "/lib", "/lib64", "/proc", "/sys"):
            words += ["--ro-bind-try", path, path]
        words += ["--ro-bind", BIN, "/opt/canvass/bin", "--setenv", "PATH", "/opt/canvass/bin"]
        words += ["--ro-bind", BIN.parent / "lib", "/opt/canvass/lib"]
        words += ["--setenv", "LD_LIBRARY_PATH", "/opt/canvass/lib/canvass"]
        words += ["--ro-bind", self.node.dns, "/dns"]
        for file in ("hosts", "host.conf", "nsswitch.conf"):
            words += ["--symlink", f"/dns/{file}", f"/etc/{file}"]
        for mount in self.container["volumeMounts"]:
            bind = "--ro-bind" if mount.get("readOnly") else "--bind"
            words += [bind, self.volume(mount["name"]), mount["mountPath"]]
        environments = Path(os.environ["CONDA_PREFIX"]).parent  # Last, since it may lie in /tmp.
        words += ["--ro-bind", environments, environments]
        command = self.container["command"] + self.container["args"]
        for entry in self.container["env"]:
            name, value = entry["name"], self.variable(entry)
            words += ["--setenv", name, value]
            command = [word.replace(f"$({name})", value) for word in command]
        return [*map(str, words), "--remount-ro", "/"], command

    @contextlib.contextmanager
    def started(self):
        sandbox, command = self.sandbox()
        read, write = os.pipe()
        with open(self.node.folder / f"{self.name}.log", "w") as log:
            self.process = subprocess.Popen(
                [*sandbox, "--info-fd", str(write), *command],
                stdout=log,
                stderr=log,
                pass_fds=[write],
            )
        os.close(write)
        self.node.events.append((self.component, "started"))
        try:
            with open(read) as info:
                self.pid = json.load(info)["child-pid"]
            yield
        finally:
            self.process.kill()
            self.process.wait()

    def passes(self, probe):
        check = self.container[probe]["httpGet"]
        assert self.process.poll() is None, f"{self.name} has ended"
        with contextlib.suppress(OSError):
            return http(f"http://{self.endpoint(check['port'])}{check['path']}")[0] == 200

    def report(self, phase, ready=False):
        now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": now}]
        status = {"phase": phase, "conditions": conditions}
        self.core("PATCH", f"pods/{self.name}/status", {"status": status})

    def set_listed(self, listed):
        self.listed = listed
        self.node.publish()
        self.node.settle(self, listed)

    def serve(self):
        for probe in ("startupProbe", "readinessProbe"):
            eventually(lambda probe=probe: self.passes(probe), seconds=120)
        self.set_listed(True)
        self.report("Running", ready=True)
        while not self.deleted.wait(0.5):
            if self.node.stopping.is_set():
                return
            assert self.passes("livenessProbe") and self.passes("readinessProbe"), self.name
        self.set_listed(False)
        if lifecycle := self.container.get("lifecycle"):
            time.sleep(lifecycle["preStop"]["sleep"]["seconds"])
        os.kill(self.pid, signal.SIGTERM)
        status = self.process.wait(self.spec["terminationGracePeriodSeconds"])
        self.node.events.append((self.component, status))
        self.core("DELETE", f"pods/{self.name}?gracePeriodSeconds=0")

    def live(self):
        gpus = int(self.container["resources"]["limits"].get("nvidia.com/gpu", 0))
        for _ in range(gpus):
            assert self.node.gpus.acquire(timeout=120), f"no GPU came free for {self.name}"
        binding = {"metadata": {"name": self.name}, "target": {"name": "node"}}
        self.core("POST", f"pods/{self.name}/binding", binding)
        with self.started():
            if self.spec["restartPolicy"] == "Never":
                status = self.process.wait(120)
                self.node.events.append((self.component, status))
                self.report("Succeeded" if status == 0 else "Failed")
            else:
                self.serve()
        self.gone = True
        for _ in range(gpus):
            self.node.gpus.release()
