"""Install a peer apart from Runyard, and time it where it can reach no network."""

import subprocess
import sys
from pathlib import Path

# Some listen on every address. The PID namespace ends whatever they leave behind.
_UNSHARE = ("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")


class Unavailable(Exception):
    pass


def folder_of(name: str, version: str) -> Path:
    return Path(__file__).resolve().parent / ".peers" / f"{name}-{version}"


def install(name: str, version: str, extras: str = "") -> Path:
    _run("no private network", *_UNSHARE, sys.executable, "-m", "benchmarks.loopback")
    folder = folder_of(name, version)
    if not (folder / ".installed").exists():
        _run("no environment", sys.executable, "-m", "venv", "--clear", folder)
        _run("not installed", folder / "bin/pip", "install", f"{name}{extras}=={version}")
        (folder / ".installed").touch()
    return folder


def run_apart(module: str, *arguments: str | Path) -> str:
    """What the module prints."""
    return _run("it failed", *_UNSHARE, sys.executable, "-m", module, *arguments)


def _run(failure: str, *command: str | Path) -> str:
    try:
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout
    except FileNotFoundError:
        raise Unavailable(f"{failure}: there is no {command[0]}") from None
    except subprocess.CalledProcessError as error:
        raise Unavailable(f"{failure}: {(error.stderr or error.stdout).strip()[-1000:]}") from None
