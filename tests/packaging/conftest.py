import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.docs import elsewhere
from tests.support import needs
from tests.support.server import BIN, Server

_WHAT_JOBS_LOAD = "torch.distributed.run, training.recipes.causal_lm, transformers.models.gpt2.modeling_gpt2"


@dataclass(frozen=True)
class Installation:
    venv: Path
    operator_home: Path
    wheel: Path

    def server(self, home, *flags, **variables):
        # With PYTHONPATH emptied, the checkout cannot supply a file that the package lacks.
        env = {"HOME": str(self.operator_home), "PYTHONPATH": "", **variables}
        return Server(home, *flags, env=env, executable=self.venv / "bin/runyard-server")


@pytest.fixture(scope="session")
def dist(pytestconfig, tmp_path_factory):
    """Each wheel is built from its sdist, which is thereby shown to stand alone."""
    needs.program("make")
    folder, [line] = tmp_path_factory.mktemp("dist"), elsewhere.lines(elsewhere.MAKE_DIST)
    run(*line.split(), "-C", pytestconfig.rootpath, "--old-file=install-dev", f"BIN={BIN}", f"DIST={folder}")
    return folder


@pytest.fixture(scope="module")
def installation(request, dist, tmp_path_factory):
    """Runyard's wheel with no extras, in a new environment outside the checkout."""
    checkout = request.config.rootpath
    folder = tmp_path_factory.mktemp("wheel")
    request.addfinalizer(lambda: shutil.rmtree(folder))  # gigabytes, which pytest would keep
    [wheel] = dist.glob("runyard-*.whl")
    # The hard case: a job must see this part of the home, and no other.
    venv = folder / "operator/venv"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--no-compile", "--constraint", checkout / "constraints.txt", wheel)
    # Compiling all of it takes minutes. Jobs, which cannot write here, need only what this loads.
    run(venv / "bin/python", "-I", "-c", f"import {_WHAT_JOBS_LOAD}")
    return Installation(venv, venv.parent, wheel)


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
