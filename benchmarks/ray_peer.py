"""Install Ray apart from Runyard, and time it where it can reach no network."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

VERSION = "2.61.0"
ENVIRONMENT = Path(__file__).resolve().parent / ".peers" / f"ray-{VERSION}"
# Ray listens on every address. The PID namespace ends whatever it leaves behind.
UNSHARE = ("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")


class Unavailable(Exception):
    pass


def measure(jobs: int) -> list[float]:
    _run("no private network", *UNSHARE, sys.executable, "-m", "benchmarks.loopback")
    _install()
    command = [*UNSHARE, sys.executable, "-m", "benchmarks.ray_cluster", str(ENVIRONMENT), str(jobs)]
    # Not the system's temp folder: Ray's socket paths lie under this one and must stay short.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        return json.loads(_run("it failed", *command, home))


def _install() -> None:
    installed = ENVIRONMENT / ".installed"
    if not installed.exists():
        _run("no environment", sys.executable, "-m", "venv", "--clear", ENVIRONMENT)
        _run("not installed", ENVIRONMENT / "bin/pip", "install", f"ray[default]=={VERSION}")
        installed.touch()


def _run(failure: str, *command: str | Path) -> str:
    try:
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout
    except FileNotFoundError:
        raise Unavailable(f"{failure}: there is no {command[0]}") from None
    except subprocess.CalledProcessError as error:
        raise Unavailable(f"{failure}: {(error.stderr or error.stdout).strip()[-1000:]}") from None
