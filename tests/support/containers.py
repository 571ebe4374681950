"""Real Podman with a store and settings of the tests' own, a loopback registry, and images of busybox.

with Server(home, env=podman.server_env) as server:
    server.run(image=podman.image("app", cmd=["echo", "hello"]))

replica = containers.start("echo hello")  # a Bench, with no server
"""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path

import httpx
import pytest

from tests.support import needs
from tests.support.replicas import Bench, free_port, open_bench
from tests.support.waiting import wait_for
from training.supervisor.images import runtimes
from training.supervisor.launch import Image

USER, PASSWORD = "robot", "pull:me 4f9c1e"
_OCI = "application/vnd.oci.image"
_CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=20000:20000", "nproc=4096:4096"]
volumes = {volumes}
[network]
network_config_dir = "{folder}/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "{folder}/tmp"
"""


class Contents:
    """An image of one layer. `files` maps a path to its text, or to a Path that it links to."""

    def __init__(self, files=None, busybox=True, **settings):
        """`settings` are cmd, entrypoint, env (a dict), workdir and user."""
        self.layers = [*([_busybox()] if busybox else []), _layer(files or {})]
        config = {
            "Cmd": settings.get("cmd"),
            "Entrypoint": settings.get("entrypoint"),
            "Env": [f"{name}={value}" for name, value in settings.get("env", {}).items()],
            "WorkingDir": settings.get("workdir", ""),
            "User": settings.get("user", ""),
        }
        rootfs = {"type": "layers", "diff_ids": [_digest(layer) for layer in self.layers]}
        architecture = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
        history = [{"created": "2026-01-01T00:00:00Z"} for _ in self.layers]  # a build on top needs it
        platform = {"architecture": architecture, "os": "linux"}
        self.config = _json(platform | {"config": config, "rootfs": rootfs, "history": history})
        self.manifest = _json(
            {
                "schemaVersion": 2,
                "mediaType": f"{_OCI}.manifest.v1+json",
                "config": _described(self.config, "config.v1+json"),
                "layers": [_described(layer, "layer.v1.tar") for layer in self.layers],
            }
        )
        self.digest = _digest(self.manifest)


class Podman:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {
            "CONTAINERS_CONF": str(self.settings()),
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
            "CONTAINERS_REGISTRIES_CONF": f"{folder}/registries.conf",
            "REGISTRY_AUTH_FILE": f"{folder}/auth.json",
        }
        self.server_env = self.env | {"RUNYARD_CONTAINER_RUNTIME": "podman"}
        storage = f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/store"\nrunroot = "{folder}/run"\n'
        (self.folder / "storage.conf").write_text(storage)
        (self.folder / "auth.json").write_text("{}")
        self.redirect_hub("127.0.0.1:1")

    def settings(self, name="containers", volumes=()):
        """A containers.conf, with folders that every container gets."""
        path = self.folder / f"{name}.conf"
        path.write_text(_CONTAINERS_CONF.format(folder=self.folder, volumes=json.dumps(list(volumes))))
        return path

    def redirect_hub(self, address, *plain_http):
        """No test may reach Docker Hub."""
        places = {"docker.io": address} | {each: each for each in plain_http}
        (self.folder / "registries.conf").write_text(
            "".join(
                f'[[registry]]\nprefix = "{prefix}"\nlocation = "{location}"\ninsecure = true\n'
                for prefix, location in places.items()
            )
        )

    def __call__(self, *arguments, stdin=None):
        run = subprocess.run(
            ["podman", *arguments], env=os.environ | self.env, input=stdin, capture_output=True
        )
        assert run.returncode == 0, run.stderr.decode()
        return run.stdout.decode()

    def image(self, name, files=None, **settings):
        """Put an image in the store, as a build on the node would, and return its name."""
        contents, name = Contents(files, **settings), f"localhost/{name}:latest"
        layers = {f"{index}.tar": layer for index, layer in enumerate(contents.layers)}
        index = [{"Config": "config.json", "RepoTags": [name], "Layers": list(layers)}]
        self("load", stdin=_layer(layers | {"config.json": contents.config, "manifest.json": _json(index)}))
        return name

    @cached_property
    def busybox(self):
        return self.image("busybox")

    def containers(self):
        return self("ps", "--all", "--format={{.Names}}").split()

    @contextmanager
    def as_docker(self):
        """The variables with which the real docker client uses this Podman as its engine."""
        needs.program("docker")
        address = self.folder / "docker.sock"
        command = ["podman", "system", "service", "--time=0", f"unix://{address}"]
        env = os.environ | self.env
        with subprocess.Popen(command, env=env, cwd=self.folder, stderr=subprocess.DEVNULL) as service:
            try:
                wait_for(address.exists)
                yield {"DOCKER_HOST": f"unix://{address}", "DOCKER_CONFIG": f"{self.folder}/docker"}
            finally:
                service.terminate()
        address.unlink(missing_ok=True)


class Registry:
    def __init__(self, folder, private=False):
        self._folder, self._private = Path(folder), private
        self.address = f"127.0.0.1:{free_port()}"
        auth = (USER, PASSWORD) if private else None
        self._http = httpx.Client(base_url=f"http://{self.address}/v2", auth=auth, trust_env=False)

    def __enter__(self):
        self._folder.mkdir(exist_ok=True)
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": f"{self._folder}/blobs"}},
            "http": {"addr": self.address},
        }
        if self._private:
            command = [needs.program("htpasswd"), "-Bic", "-C4", self._folder / "users", USER]
            subprocess.run(command, input=PASSWORD.encode(), capture_output=True, check=True)
            settings["auth"] = {"htpasswd": {"realm": "tests", "path": f"{self._folder}/users"}}
        (self._folder / "config.yml").write_text(json.dumps(settings))
        with (self._folder / "log").open("w") as log:
            command = [needs.program("docker-registry"), "serve", self._folder / "config.yml"]
            # It would take REGISTRY_AUTH_FILE for a setting of its own.
            self._process = subprocess.Popen(command, stdout=log, stderr=log, env={})
        wait_for(self._answers)
        return self

    def __exit__(self, *_):
        self.stop()
        self._http.close()

    def stop(self):
        self._process.kill()
        self._process.wait()

    def push(self, name, contents):
        """Past Podman, so that its store has nothing of the image. Returns the full name."""
        path, _, tag = name.partition(":")
        for blob in (*contents.layers, contents.config):
            place = self._http.post(f"/{path}/blobs/uploads/").headers["Location"]
            self._http.put(f"{place}&digest={_digest(blob)}", content=blob).raise_for_status()
        headers = {"Content-Type": f"{_OCI}.manifest.v1+json"}
        manifest = f"/{path}/manifests/{tag or 'latest'}"
        self._http.put(manifest, content=contents.manifest, headers=headers).raise_for_status()
        return f"{self.address}/{name}"

    def _answers(self):
        with suppress(httpx.TransportError):
            return self._http.get("/").is_success


class ContainerBench(Bench):
    """Its jobs take `image=NAME`, and run in busybox without."""

    podman: Podman
    found: dict

    def prepare(self, command=None, files=None, image=None, pins=None, team="team", **fields):
        runtime = {key: self.found[key] for key in ("runtime", "engine", "rootless", "limits")}
        store = str(self.folder / team)
        described = Image(image or self.podman.busybox, store=store, **runtime, **pins or {})
        defaults = {"image": described, "isolation": "container", "memory_bytes": 256 << 20}
        return super().prepare(command, files, **defaults | fields)


@contextmanager
def open_containers(folder, podman, runtime="podman", env=None):
    with pytest.MonkeyPatch.context() as patch, open_bench(folder, "none") as plain:
        for name, value in (podman.env | (env or {})).items():
            patch.setenv(name, value)
        bench = ContainerBench(folder, "container", plain.executor)
        bench.replicas, bench.podman, bench.found = plain.replicas, podman, _detect(runtime)
        yield bench


def printed(replica):
    """The log of a replica that succeeds, without its set-up."""
    return replica.succeed().removeprefix(replica.log(phase="image"))


def node_python():
    """For an image with Python and torch and no download: its settings, and the volumes that fill it."""
    folders = {"/usr", os.path.realpath(sys.base_prefix), sys.prefix}
    links = {
        name: Path(os.readlink(f"/{name}")) for name in ("bin", "lib", "lib64") if os.path.islink(f"/{name}")
    }
    settings = {"busybox": False, "env": {"PATH": f"{sys.prefix}/bin:/usr/bin"}}
    return links, settings, [f"{folder}:{folder}:ro" for folder in sorted(folders)]


@pytest.fixture(scope="session")
def podman():
    for name in ("podman", "runc", "busybox"):
        needs.program(name)
    # Podman refuses a long path for its run folder.
    folder = tempfile.mkdtemp(prefix="runyard-podman-", dir="/tmp")
    podman = Podman(folder)
    try:
        yield podman
    finally:
        podman("rm", "--all", "--force", "--time=0")
        podman("rmi", "--all", "--force")
        if os.path.ismount(f"{folder}/store/overlay"):
            subprocess.run(["umount", f"{folder}/store/overlay"], check=True)
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(params=["podman", pytest.param("docker", marks=pytest.mark.full)])
def each_runtime(request, podman, tmp_path):
    with ExitStack() as stack:
        env = stack.enter_context(podman.as_docker()) if request.param == "docker" else {}
        yield stack.enter_context(open_containers(tmp_path, podman, request.param, env))


@pytest.fixture
def containers(podman, tmp_path):
    with open_containers(tmp_path, podman) as bench:
        yield bench


@cache
def _detect(runtime):
    found = runtimes.detect(runtime)
    assert "runtime" in found, found
    return found


@cache
def _busybox():
    program = needs.program("busybox")
    applets = subprocess.run([program, "--list"], capture_output=True, text=True, check=True).stdout.split()
    links = {f"bin/{name}": Path("busybox") for name in applets}
    return _layer(links | {"bin/busybox": Path(program).read_bytes()})


def _layer(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in files.items():
            member, data = tarfile.TarInfo(path), b""
            if isinstance(content, Path):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
            else:
                data = content.encode() if isinstance(content, str) else content
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def _described(blob, kind):
    return {"mediaType": f"{_OCI}.{kind}", "digest": _digest(blob), "size": len(blob)}


def _digest(blob):
    return f"sha256:{hashlib.sha256(blob).hexdigest()}"


def _json(value):
    return json.dumps(value).encode()
