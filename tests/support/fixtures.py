import io
from types import SimpleNamespace

import pytest

from jobs import hints
from jobs.accounts.actions import create_first_admin
from jobs.accounts.models import Membership, Team, User
from jobs.compute.actions import register_local_node
from jobs.compute.models import Cluster
from jobs.registry import actions as registry
from jobs.runs.actions import submit
from jobs.storage.actions import code, datasets, uploads
from runyard import JobSpec
from tests.support.server import Server
from tests.support.trees import tarred

pytest_plugins = [
    "tests.support.containers",
    "tests.support.git",
    "tests.support.minio",
    "tests.support.production",
    "tests.support.kubernetes_bed",
    "tests.support.slurm",
    "tests.support.engines",
]

MACHINE = {"name": "box", "cpus": 4, "memory_bytes": 16 << 30, "gpus": [], "isolation": "none"}
MACHINE["containers"] = {"runtime": "podman", "engine": "", "rootless": False, "limits": ["cpu", "memory"]}


class Site(SimpleNamespace):
    """A database in this process, with people and a 4-CPU node. No task runs unless a test calls it."""

    def submit(self, user=None, **spec):
        runs = {} if {"script", "recipe"} & spec.keys() else {"command": "true"}
        return submit(user or self.owner, JobSpec.from_dict({"name": "test", **runs, **spec}))

    def push(self, name, files=None, user=None):
        upload = self.upload(name, files, user)
        return datasets.finish_upload(upload.owner, upload)

    def push_model(self, name, files=None, user=None, **lineage):
        upload = self.upload(name, files, user, kind="model")
        return registry.finish_upload(upload.owner, upload, **lineage)

    def push_code(self, files=None, user=None):
        return code.receive(user or self.owner, io.BytesIO(tarred(files or {"a.py": b"a"})).read)

    def upload(self, name, files=None, user=None, kind="dataset"):
        upload = uploads.begin(user or self.owner, name, kind=kind)
        for path, content in (files or {"a.txt": b"a"}).items():
            upload.volume.write(path, io.BytesIO(content))
        return upload

    def set_hardware(self, **changes):
        return register_local_node(MACHINE | changes)


@pytest.fixture
def site(db, settings, tmp_path, monkeypatch):
    settings.RUNYARD_HOME = tmp_path / "home"
    site = Site(admin=create_first_admin(), sent=[])
    monkeypatch.setattr(hints, "send_task", lambda *message: site.sent.append(message))
    site.team, other_team = Team.objects.get(), Team.objects.create(name="other")
    for name, team, role in [
        ("owner", site.team, "member"),
        ("teammate", site.team, "member"),
        ("lead", site.team, "admin"),
        ("viewer", site.team, "viewer"),
        ("outsider", other_team, "admin"),
    ]:
        setattr(site, name, User.objects.create_user(name))
        Membership.objects.create(user=getattr(site, name), team=team, role=role)
    site.set_hardware()
    Cluster.objects.update(allows_open_ports=True)  # a node with no sandbox would refuse ports
    return site


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server") / "home", "--cpus", "4") as server:
        yield server


@pytest.fixture
def server(shared_server):
    """A real server with 4 CPU slots. Its data is shared between tests; its queue starts empty."""
    yield shared_server
    shared_server.end_all_jobs()
