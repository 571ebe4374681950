import io
import shlex
import shutil
from types import SimpleNamespace

import pytest

from jobs.runs import preflight
from jobs.storage.actions import workspaces
from runyard import JobSpec


class Bench:
    """A sandboxed node, a dataset at /data, a workspace at /shelf and an uploaded folder."""

    def __init__(self, site):
        self.site = site
        site.set_hardware(isolation="bubblewrap")
        site.push("corpus", {"train.txt": b"a", "web/part.bin": b"a", "web/part.idx": b"a"})
        self.workspace = workspaces.create(site.owner, "work").volume
        self.write("tools/run.py", b"print(1)")
        code = {"train.py": b"print(1)", "scripts/go.sh": b"true", "configs/base.yaml": b"a: 1"}
        self.spec = {
            "name": "test",
            "datasets": [{"name": "corpus", "mount": "/data"}],
            "workspaces": [{"name": "work", "mount": "/shelf"}],
            "code": {"upload": site.push_code(code).digest},
        }

    def write(self, path, content):
        self.workspace.write(path, io.BytesIO(content))

    def report(self, args=None, user=None, **spec):
        if args is not None:
            spec = {"script": "train.py", "args": shlex.split(args)} | spec
        given = {key: value for key, value in (self.spec | spec).items() if value is not None}
        return preflight.check(user or self.site.owner, JobSpec.from_dict(given))

    def checks(self, *args, **spec):
        return [each.check for each in self.report(*args, **spec).warnings]

    def warning(self, *args, **spec):
        (only,) = self.report(*args, **spec).warnings
        return only

    def unchecked(self, *args, **spec):
        report = self.report(*args, **spec)
        assert report.warnings == []
        return " ".join(each.message for each in report.unchecked)


@pytest.fixture
def bench(site, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 40))
    return Bench(site)
