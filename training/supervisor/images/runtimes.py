"""Find a container runtime that works on this machine, and call its client."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from training.supervisor.launch import Image

_PATIENCE_SECONDS = 15
# These would bring in the operator's own login, another engine or images for another processor.
_OPERATORS = ("REGISTRY_AUTH_FILE", "DOCKER_AUTH_CONFIG", "DOCKER_CONTEXT", "DOCKER_DEFAULT_PLATFORM")


class _Unusable(Exception):
    pass


def detect(wanted: str | None = None) -> dict[str, Any]:
    """What a node records: `runtime`, `version`, `engine`, `rootless` and `limits`, or else `cause`."""
    if wanted == "none":
        return {"cause": "Containers are switched off by RUNYARD_CONTAINER_RUNTIME=none."}
    if wanted and wanted not in _PROBES:
        raise ValueError(f"There is no container runtime {wanted!r}. Choose podman, docker or none.")
    if sys.platform != "linux":
        return {"cause": "Images need a node that runs Linux."}
    causes = []
    for runtime in [wanted] if wanted else _PROBES:
        try:
            return {"runtime": runtime, **_PROBES[runtime]()}
        except _Unusable as error:
            causes.append(f"{runtime.title()} {str(error).rstrip('.')}.")
        except (ValueError, KeyError, TypeError) as error:
            causes.append(f"{runtime.title()} gave an answer that cannot be read ({error!r}).")
    return {"cause": " ".join(causes)}


def client(image: Image, *arguments: str) -> list[str]:
    return [image.runtime, *(["--host", image.engine] if image.engine else []), *arguments]


def client_environment(settings_folder: str) -> dict[str, str]:
    """The supervisor's own, so nothing of the job's. Docker's settings hold logins and proxy passwords."""
    kept = {name: value for name, value in os.environ.items() if name not in _OPERATORS}
    return kept | {"DOCKER_CONFIG": settings_folder}


def call(command: list[str], scratch: str, timeout: float | None) -> subprocess.CompletedProcess[bytes]:
    """Run a client with the settings in a job's scratch folder."""
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd="/",
        env=client_environment(f"{scratch}/client"),
        timeout=timeout,
    )


def last_error(output: str) -> str:
    line = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output).strip().rpartition("\n")[2].strip()
    return re.sub(r"^Error( response from daemon)?: ", "", line)[-600:]


def _podman() -> dict[str, Any]:
    info = json.loads(_ask("podman", "info", "--format", "json"))
    host = info["host"]
    if host.get("serviceIsRemote"):
        raise _Unusable("runs its containers through a service, which may not see this machine's files")
    rootless = host["security"]["rootless"]
    limitless = rootless and host["cgroupVersion"] == "v1"
    controllers = [] if limitless else host.get("cgroupControllers") or []
    return {
        "version": info["version"]["Version"],
        "engine": "",
        "rootless": rootless,
        "limits": [name for name in ("cpu", "memory") if name in controllers],
    }


def _docker() -> dict[str, Any]:
    engine = _ask("docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}").strip()
    if not engine.startswith("unix://"):
        raise _Unusable("is set to use an engine over the network, which may not see this machine's files")
    info = json.loads(_ask("docker", "info", "--format", "{{json .}}"))
    if errors := info.get("ServerErrors"):
        raise _Unusable(f"has no engine that answers: {errors[0]}")
    if info["OperatingSystem"] == "Docker Desktop":
        raise _Unusable("Desktop runs containers in a virtual machine. Install Docker Engine")
    return {
        "version": info["ServerVersion"],
        "engine": engine,
        "rootless": "name=rootless" in (info.get("SecurityOptions") or []),
        "limits": [name for name, key in (("cpu", "CpuCfsQuota"), ("memory", "MemoryLimit")) if info[key]],
    }


_PROBES: dict[str, Callable[[], dict[str, Any]]] = {"podman": _podman, "docker": _docker}


def _ask(*command: str) -> str:
    if not shutil.which(command[0]):
        raise _Unusable("is not installed")
    try:
        run = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS, cwd="/"
        )
    except subprocess.TimeoutExpired:
        raise _Unusable(f"gave no answer in {_PATIENCE_SECONDS} s") from None
    except OSError as error:
        raise _Unusable(f"cannot be run: {error.strerror}") from None
    if run.returncode:
        last_line = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _Unusable(f"does not work: {last_line[:300]}")
    return run.stdout.decode(errors="replace")
