"""The settings of each daemon of the Kubernetes bed."""

import json
import secrets
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

NODE, PORT = "node", 443
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "coredns")
# There is no kube-proxy. The machine holds this one Service address itself, for in-cluster clients.
_API_SERVICE = "10.96.0.1"
_FAST = ("--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000")
_CONTAINERD = """
version = 2
root = "{folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
registry = {{ config_path = "{folder}/registries" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{folder}/runtime.json"
"""
# With no cache, a name resolves as soon as it exists. No name outside the cluster does.
_COREFILE = """
cluster.local in-addr.arpa {{
    bind {address}
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig {kubeconfig} bed
    }}
}}
. {{
    bind {address}
    template ANY ANY {{
        rcode NXDOMAIN
    }}
}}
"""


class Daemons:
    def __init__(self, folder, machine):
        self._folder, self._machine = folder, machine
        self.certificate, self._key = folder / "certificate.pem", folder / "key.pem"
        self.audit_log, self.token = folder / "audit.log", secrets.token_hex()
        self._write_certificate()
        self._kubeconfig = self.kubeconfig("daemons", self.token, address="127.0.0.1")

    def kubeconfig(self, name, token, namespace="default", address=None):
        cluster = {
            "server": f"https://{address or self._machine.address}:{PORT}",
            "certificate-authority-data": b64encode(self.certificate.read_bytes()).decode(),
        }
        context = {"cluster": "bed", "user": "bed", "namespace": namespace}
        settings = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "bed",
            "clusters": [{"name": "bed", "cluster": cluster}],
            "users": [{"name": "bed", "user": {"token": token}}],
            "contexts": [{"name": "bed", "context": context}],
        }
        return self._write(f"{name}.kubeconfig", settings)

    def start_etcd(self):
        # Its data is in memory, and its election with itself is short.
        self._machine.start(
            "etcd", "--data-dir=/run/etcd", "--heartbeat-interval=50", "--election-timeout=250"
        )

    def start_api_server(self):
        rules = [
            {"level": "None", "userGroups": ["system:serviceaccounts:kube-system"]},
            {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
        ]
        # One line for each request, written before its answer.
        policy = {"rules": rules, "omitStages": ["ResponseStarted", "ResponseComplete"]}
        policy = self._write("audit.json", {"apiVersion": "audit.k8s.io/v1", "kind": "Policy"} | policy)
        tokens = self._write("tokens.csv", f"{self.token},admin,admin,system:masters\n")
        self._machine.run("ip", "address", "replace", f"{_API_SERVICE}/32", "dev", "lo")
        self._machine.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={self._machine.address}",
            f"--secure-port={PORT}",
            f"--service-cluster-ip-range={_API_SERVICE}/16",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self._key}",
            f"--kubelet-client-certificate={self.certificate}",
            f"--kubelet-client-key={self._key}",
            "--kubelet-preferred-address-types=InternalIP",
            "--authorization-mode=RBAC",
            f"--token-auth-file={tokens}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self.audit_log}",
            # The controller that would lift a new node's taint is off.
            "--disable-admission-plugins=TaintNodesByCondition",
        )

    def start_controllers(self):
        self._machine.start(
            "kube-controller-manager",
            f"--kubeconfig={self._kubeconfig}",
            f"--root-ca-file={self.certificate}",
            f"--service-account-private-key-file={self._key}",
            f"--flex-volume-plugin-dir={self._folder}/volume-plugins",
            # A busy machine must not make the only node look lost.
            "--controllers=*,-node-lifecycle-controller",
            "--pvclaimbinder-sync-period=2s",
            *_FAST,
        )
        self._machine.start("kube-scheduler", f"--kubeconfig={self._kubeconfig}", *_FAST)

    def start_dns(self):
        settings = _COREFILE.format(address=self._machine.address, kubeconfig=self._kubeconfig)
        self._machine.start("coredns", "-conf", self._write("Corefile", settings))

    def start_containerd(self, shared):
        """`shared` maps a place in every container to the folder that it shows, read-only."""
        spec = json.loads(self._machine.run("ctr", "oci", "spec"))
        del spec["process"]["rlimits"]  # containerd leaves them out too when it has no base
        spec["process"]["env"] = ["PATH=/usr/local/bin:/usr/bin:/bin"]  # for an image that sets none
        spec["mounts"] += [
            {"destination": place, "source": folder, "type": "bind", "options": ["bind", "ro"]}
            for place, folder in shared.items()
        ]
        self._write("runtime.json", spec)
        addresses = {"type": "host-local", "subnet": "10.244.0.0/22", "routes": [{"dst": "0.0.0.0/0"}]}
        bridge = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": addresses}
        self._write("cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
        settings = _CONTAINERD.format(folder=self._folder, plugins=_cni_plugins())
        self._machine.start("containerd", "--config", self._write("containerd.toml", settings))

    def allow_plain_http(self, registry):
        url = f"http://{registry}"
        self._write(f"registries/{registry}/hosts.toml", f'server = "{url}"\n[host."{url}"]\n')

    def start_kubelet(self, labels):
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": str(self.certificate)}},
            "authorization": {"mode": "AlwaysAllow"},
            "tlsCertFile": str(self.certificate),
            "tlsPrivateKeyFile": str(self._key),
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "podLogsDir": f"{self._folder}/pod-logs",
            "volumePluginDir": f"{self._folder}/volume-plugins",
            "clusterDNS": [self._machine.address],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "cgroupDriver": "cgroupfs",
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
            "oomScoreAdj": 0,
            "featureGates": {"KubeletInUserNamespace": True},
            "evictionHard": {"memory.available": "0%"},  # naming one drops the defaults for disks
            "imageGCHighThresholdPercent": 100,
            "maxPods": 250,
            "registryPullQPS": 0,
            "kubeAPIQPS": 500,
            "kubeAPIBurst": 1000,
        }
        self._machine.start(
            "kubelet",
            f"--config={self._write('kubelet.json', settings)}",
            f"--kubeconfig={self._kubeconfig}",
            f"--root-dir={self._folder}/kubelet",
            f"--hostname-override={NODE}",
            f"--node-ip={self._machine.address}",
            "--node-labels=" + ",".join(f"{name}={value}" for name, value in labels.items()),
        )

    def _write(self, name, content):
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def _write_certificate(self):
        """One for every purpose, which is its own authority."""
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name, day = x509.Name.from_rfc4514_string("CN=kubernetes"), timedelta(days=1)
        addresses = (self._machine.address, "127.0.0.1", _API_SERVICE)
        names = [x509.IPAddress(ip_address(address)) for address in addresses]
        names.append(x509.DNSName("kubernetes.default.svc"))
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + 7 * day)
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
        builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        self.certificate.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
        self._key.write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))


def _cni_plugins():
    for folder in ("/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"):
        if Path(folder, "bridge").exists():
            return folder
    pytest.skip("the CNI plugins are not installed")
