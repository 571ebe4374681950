import pytest

from tests.support.wheels import OFFLINE
from training.supervisor.launch import Mount, Requirements


class Project:
    """A workspace at /project, and jobs that take their requirements from it."""

    def __init__(self, folder):
        self.folder, self.store = folder / "project", folder / "store"
        self.wheels = self.folder / "wheels"
        self.folder.mkdir()

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def start(self, bench, command=None, env=(), path="/project/requirements.txt", **fields):
        return bench.start(
            command,
            mounts=[Mount(str(self.folder), "/project", True, "PROJECT")],
            requirements=Requirements(path, str(self.store)),
            env=OFFLINE | dict(env),
            **fields,
        )

    def stored(self):
        return sorted(self.store.iterdir()) if self.store.exists() else []


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
