"""A real Kubernetes of one node, which leaves nothing behind. It needs root.

bed.kubectl("run", "hello", f"--image={bed.busybox}", "--restart=Never", "--", "echo", "hello")

The node's CPU count and its GPUs are make-believe, and only headless Services work.
"""

import hashlib
import io
import json
import os
import secrets
import shutil
import signal
import ssl
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx
import pytest

from tests.support import needs
from tests.support.containers import Contents, _layer, node_python
from tests.support.kubernetes_daemons import NODE, PORT, PROGRAMS, Daemons
from tests.support.kubernetes_machine import Machine
from tests.support.waiting import wait_for

CPUS, GPUS, GPU_PRODUCT = 16, 2, "NVIDIA-H100-80GB-HBM3"
_REPOSITORY = Path(__file__).parents[2]
_SHARED = "/host"


class Kubernetes:
    """Each daemon has a log in `folder`."""

    node, port = NODE, PORT

    def __enter__(self):
        for name in (*PROGRAMS, "kubectl", "containerd", "ctr", "runc", "busybox", "unshare", "nsenter"):
            needs.program(name)
        if os.geteuid():
            pytest.skip("the Kubernetes bed needs root")
        with ExitStack() as stack:
            # The kubelet's sockets need a short path.
            self.folder = Path(tempfile.mkdtemp(prefix="runyard-kubernetes-", dir="/tmp"))
            stack.callback(shutil.rmtree, self.folder)
            self._machine = stack.enter_context(Machine(self.folder, CPUS))
            self._daemons = Daemons(self.folder, self._machine)
            self.address, self.ca_file = self._machine.address, self._daemons.certificate
            self.kubeconfig = self._daemons.kubeconfig("admin", self._daemons.token)
            self._http = stack.enter_context(self._admin_client())
            self._start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def kubectl(self, *arguments, stdin=None):
        """`stdin` is text, or a manifest as a dict."""
        command = ["kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/cache"]
        text = json.dumps(stdin) if isinstance(stdin, dict) else stdin or ""
        env = os.environ | {"NO_PROXY": self.address}
        run = subprocess.run([*command, *arguments], input=text, env=env, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return run.stdout

    def kubeconfig_for(self, namespace, service_account):
        path = f"/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        token = self._create(path, spec={"expirationSeconds": 86400})["status"]["token"]
        return self._daemons.kubeconfig(f"{namespace}.{service_account}", token, namespace)

    def claim(self, namespace, name, folder):
        """A bound ReadWriteMany claim that holds the folder."""
        volume, size = f"volume-{secrets.token_hex(6)}", {"storage": "100Gi"}
        both = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        source = {"hostPath": {"path": str(folder), "type": "Directory"}, "capacity": size}
        self._create("/persistentvolumes", metadata={"name": volume}, spec=both | source)
        # A claim that comes before the binder knows the volume waits for its next round.
        self._wait(lambda: self._get(f"/persistentvolumes/{volume}")["status"]["phase"] == "Available")
        claims = f"/namespaces/{namespace}/persistentvolumeclaims"
        wanted = {"volumeName": volume, "resources": {"requests": size}}
        self._create(claims, metadata={"name": name}, spec=both | wanted)
        self._wait(lambda: self._get(f"{claims}/{name}")["status"]["phase"] == "Bound")
        return name

    def image(self, name, files=None, **settings):
        """Put `Contents` and a /tmp that anyone may write on the node, and return the full name."""
        contents, name = Contents(files, **settings), f"localhost/{name}:test"
        config, tmp = json.loads(contents.config), _tmp_layer()
        config["rootfs"]["diff_ids"].append(f"sha256:{hashlib.sha256(tmp).hexdigest()}")
        config["history"].append(config["history"][-1])
        layers = {f"{index}.tar": layer for index, layer in enumerate([*contents.layers, tmp])}
        index = [{"Config": "config.json", "RepoTags": [name], "Layers": list(layers)}]
        archive = _layer(layers | {"config.json": json.dumps(config), "manifest.json": json.dumps(index)})
        self._machine.run("ctr", "--namespace=k8s.io", "images", "import", "-", stdin=archive)
        return name

    @cached_property
    def busybox(self):
        return self.image("busybox", cmd=["sh"])

    @cached_property
    def runyard_image(self):
        """This Python, this repository and the machine's /usr, as links to what every container mounts."""
        links, settings, _ = node_python()
        links |= {folder.lstrip("/"): Path(place) for place, folder in _shared_folders().items()}
        return self.image("runyard", links | {"etc/passwd": "root:x:0:0::/root:/bin/sh\n"}, **settings)

    @contextmanager
    def forwarding(self, port):
        """Yields the "address:port" at which pods and containerd reach this port of the test's loopback."""
        self._daemons.allow_plain_http(f"{self.address}:{port}")
        with self._machine.relaying(port):
            yield f"{self.address}:{port}"

    @contextmanager
    def api_server_down(self):
        """Running containers and DNS carry on; no container starts meanwhile."""
        # Daemons that saw the outage would back off for up to a minute, well into the next test. The
        # kubelet is only paused, as a new one would forget the GPUs.
        with self._machine.paused("kubelet"):
            for name in ("kube-controller-manager", "kube-scheduler", "kube-apiserver"):
                self._machine.kill(name)
            try:
                yield
            finally:
                self._daemons.start_api_server()
                self._wait(self._api_is_ready)
                self._daemons.start_controllers()
                self._machine.send("coredns", signal.SIGUSR1)  # reloads with no gap

    def requests_of(self, user):
        """Each (verb, resource) so far, refused ones too: ("list", "pods"), ("get", "pods/log")."""
        lines = self._daemons.audit_log.read_text().split("\n")[:-1]  # the last may be half written
        events = (event for event in map(json.loads, lines) if event["user"]["username"] == user)
        return [(event["verb"], _resource(event)) for event in events]

    def _start(self):
        self._daemons.start_etcd()
        self._daemons.start_api_server()
        self._daemons.start_containerd(_shared_folders())
        self._wait(lambda: "successfully booted" in (self.folder / "containerd.log").read_text())
        self.image("pause", cmd=["/bin/sh", "-c", "sleep 2147483647 & wait"])  # a shell reaps orphans
        self._wait(self._api_is_ready)
        self._daemons.start_kubelet({"nvidia.com/gpu.product": GPU_PRODUCT})
        self._daemons.start_controllers()
        self._daemons.start_dns()
        self._wait(self._node_is_ready)
        gpus = {"nvidia.com/gpu": str(GPUS)}
        self._http.patch(
            f"/api/v1/nodes/{NODE}/status",
            json={"status": {"capacity": gpus, "allocatable": gpus}},
            headers={"Content-Type": "application/merge-patch+json"},
        ).raise_for_status()
        # No pod starts without these two.
        self._wait(lambda: self._get("/namespaces/default/serviceaccounts/default"))
        self._wait(lambda: self._get("/namespaces/default/configmaps/kube-root-ca.crt"))

    def _admin_client(self):
        return httpx.Client(
            base_url=f"https://{self.address}:{self.port}",
            headers={"Authorization": f"Bearer {self._daemons.token}"},
            verify=ssl.create_default_context(cafile=self.ca_file),
            trust_env=False,
            timeout=60,
        )

    def _wait(self, condition):
        def met():
            self._machine.check()
            with suppress(httpx.HTTPError):
                return condition()

        wait_for(met, 120)

    def _api_is_ready(self):
        return self._http.get("/readyz").is_success

    def _node_is_ready(self):
        conditions = self._get(f"/nodes/{NODE}")["status"].get("conditions", [])
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)

    def _get(self, path):
        return self._http.get(f"/api/v1{path}").raise_for_status().json()

    def _create(self, path, **fields):
        answer = self._http.post(f"/api/v1{path}", json=fields)
        assert answer.is_success, answer.text
        return answer.json()


@pytest.fixture(scope="session")
def kubernetes_bed():
    with Kubernetes() as bed:
        yield bed


def _shared_folders():
    """Where each lies in a container, out of the way of an image that does not link to it."""
    folders = {"/usr", "/etc/alternatives", sys.base_prefix, sys.prefix, _REPOSITORY}
    folders = {Path(folder) for folder in folders if os.path.isdir(folder)}
    folders |= {folder.resolve() for folder in folders}
    outermost = sorted(folder for folder in folders if folders.isdisjoint(folder.parents))
    return {f"{_SHARED}{folder}": str(folder) for folder in outermost}


def _tmp_layer():
    packed, member = io.BytesIO(), tarfile.TarInfo("tmp")
    member.type, member.mode = tarfile.DIRTYPE, 0o1777
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(member)
    return packed.getvalue()


def _resource(event):
    if not (about := event.get("objectRef")):
        return event["requestURI"].partition("?")[0]
    return "/".join(about[part] for part in ("resource", "subresource") if part in about)
