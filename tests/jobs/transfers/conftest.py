import os
import socket
from ipaddress import ip_address
from types import SimpleNamespace

import pytest

from jobs import home, tasks
from jobs.registry.models import ModelVersion
from jobs.runs.models import Job
from jobs.storage.models import DatasetVersion
from jobs.transfers import actions, progress
from jobs.transfers.remote import addresses, guard
from tests.support.file_server import FileServer


@pytest.fixture(autouse=True)
def network(settings, monkeypatch):
    """A stand-in resolver and router. A socket opens only to a port in `own_ports`, and on loopback."""
    network = SimpleNamespace(names={}, own_ports=set(), dialled=[])

    def resolve(host, port):
        try:
            return [str(ip_address(host))]
        except ValueError:
            if host not in network.names:
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known") from None
        answer = network.names[host]
        return answer() if callable(answer) else answer

    def connect(address, timeout, **_):
        network.dialled.append(address[0])
        if address[1] not in network.own_ports:
            raise ConnectionRefusedError(111, "Connection refused")
        return socket.create_connection(("127.0.0.1", address[1]), timeout)

    monkeypatch.setattr(addresses, "resolve", resolve)
    monkeypatch.setattr(guard, "create_connection", connect)
    # A connection that got round the guard would go this way.
    monkeypatch.setattr("urllib3.util.connection.create_connection", connect)
    monkeypatch.setattr(progress, "PAUSES", (0, 0))
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "HF_ENDPOINT"]:
        monkeypatch.delenv(name)
    settings.RUNYARD_IMPORT_ALLOW = ["127.0.0.1"]
    return network


@pytest.fixture
def web(network):
    with FileServer() as server:
        network.own_ports.add(server.server_port)
        yield server


@pytest.fixture
def other_web(network):
    with FileServer() as server:
        network.own_ports.add(server.server_port)
        yield server


class Worker:
    """Runs the tasks in this thread, and looks at what they leave."""

    def __init__(self, site):
        self.site = site

    def run(self, transfer):
        tasks.transfer()
        tasks.purge()
        transfer.refresh_from_db()
        return transfer

    def imports(self, url, **options):
        return self.run(actions.import_dataset(self.site.owner, "data", url, **options))

    def unpacks(self, content, name="data.zip", kind="dataset", **options):
        upload = self.site.upload("data", {name: content}, kind=kind)
        return self.run(actions.unpack_upload(self.site.owner, upload, **options))

    def version(self, transfer):
        assert (transfer.state, transfer.error) == ("succeeded", "")
        model = ModelVersion if transfer.result["kind"] == "model" else DatasetVersion
        return model.objects.get(key=transfer.version_key, number=transfer.result["version"])

    def files(self, transfer):
        root = self.version(transfer).volume.root
        assert not any(path.is_symlink() for path in root.rglob("*"))
        return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}

    def refusal(self, transfer):
        """The error of a transfer that has made nothing."""
        assert (transfer.state, transfer.result) == ("failed", None)
        assert not DatasetVersion.objects.exists() and not ModelVersion.objects.exists()
        return transfer.error

    def stored(self):
        """Every file of versions, uploads and scratch folders."""
        folders = [home.current().root / name for name in ("datasets", "models", "transfers")]
        return [path for folder in folders for path in folder.rglob("*") if path.is_file()]

    def job_with(self, files, state="succeeded"):
        job = self.site.submit()
        for path, content in files.items():
            (job.results.root / path).parent.mkdir(parents=True, exist_ok=True)
            (job.results.root / path).write_bytes(content)
        Job.objects.filter(pk=job.pk).update(state=state)
        job.refresh_from_db()
        return job


@pytest.fixture
def worker(site):
    return Worker(site)


@pytest.fixture
def midway(monkeypatch):
    """`midway(action)` has the action happen once, when a transfer has just counted its first bytes."""

    def arrange(action):
        add, pending = progress.Progress.add, [action]

        def counted(self, size=0, files=0):
            if size and pending:
                pending.pop()()
            add(self, size, files)

        monkeypatch.setattr(progress.Progress, "add", counted)

    return arrange
