import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.server import Server


@dataclass(frozen=True)
class Installation:
    venv: Path
    operator_home: Path

    def server(self, home, *flags, **variables):
        # With PYTHONPATH emptied, the checkout cannot supply a file that the package lacks.
        env = {"HOME": str(self.operator_home), "PYTHONPATH": "", **variables}
        return Server(home, *flags, env=env, executable=self.venv / "bin/runyard-server")


@pytest.fixture(scope="module", params=["wheel", "git"])
def installation(request, tmp_path_factory):
    """Runyard with no extras, in a new environment outside the checkout."""
    checkout = request.config.rootpath
    folder = tmp_path_factory.mktemp(request.param)
    request.addfinalizer(lambda: shutil.rmtree(folder))  # gigabytes, which pytest would keep
    operator_home = folder / "operator"
    operator_home.mkdir()
    if request.param == "wheel":
        run(sys.executable, "-m", "build", "--outdir", folder / "dist", checkout)
        [requirement] = (folder / "dist").glob("*.whl")
        # The hard case: a job must see this part of the home, and no other.
        venv = operator_home / "venv"
    else:
        needs.program("git")
        requirement = f"git+{checkout.as_uri()}"  # the last commit, not the work tree
        venv = folder / "venv"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--constraint", checkout / "constraints.txt", requirement)
    return Installation(venv, operator_home)


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
