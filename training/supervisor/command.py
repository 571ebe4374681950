"""From a launch to the command line that runs it."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from training.supervisor import interpreter, usher
from training.supervisor.launch import Launch, Mount, SetupError
from training.supervisor.paths import is_within
from training.supervisor.scratch import Scratch


def command_line(launch: Launch, scratch: Scratch) -> list[str]:
    if launch.command is not None:
        return [usher.shell(), "-c", launch.command]
    launcher = os.path.join(interpreter.SUPERVISOR, "torchrun.py")
    return [scratch.python, "-P", launcher, *torchrun_arguments(launch, scratch)]


def torchrun_arguments(launch: Launch, scratch: Scratch) -> list[str]:
    if launch.script is not None:
        kind = "script"
        program = [f"./{launch.script}" if launch.script.startswith("-") else launch.script, *launch.args]
    elif launch.module is not None:
        kind = "module"
        program = [launch.module, "--params", json.dumps(launch.params), *launch.args]
    else:
        raise SetupError("The job has no command, script or recipe to run.")
    return [
        *(kind, f"{scratch.given_in_job}/pipes"),
        f"--nnodes={launch.replicas}",
        f"--node-rank={launch.replica}",
        f"--nproc-per-node={launch.processes}",
        f"--master-addr={launch.master_addr}",
        f"--master-port={launch.master_port}",
        "--",
        *program,
    ]


def with_host_paths(launch: Launch) -> Launch:
    """The same launch for a machine with no real mounts: each mount is used where it lies."""
    mounts = sorted([launch.results, *launch.mounts], key=lambda mount: -len(mount.target))

    def translate(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: translate(item) for key, item in value.items()}
        if isinstance(value, list):
            return [translate(item) for item in value]
        if not isinstance(value, str):
            return value
        flag = value[: value.find("=") + 1] if value.startswith("-") else ""
        path = value[len(flag) :]
        for mount in mounts:
            if is_within(path, mount.target):
                return flag + mount.source + path[len(mount.target) :]
        return value

    def translate_parameter(value: Any) -> Any:
        """Several paths are written as JSON."""
        if isinstance(value, str) and value.startswith(("[", "{")):
            with suppress(ValueError, RecursionError):
                if (translated := translate(parsed := json.loads(value))) != parsed:
                    return json.dumps(translated)
        return translate(value)

    def in_place(mount: Mount) -> Mount:
        return replace(mount, target=mount.source)

    return replace(
        launch,
        results=in_place(launch.results),
        mounts=[in_place(mount) for mount in launch.mounts],
        params={name: translate_parameter(value) for name, value in launch.params.items()},
        **{name: translate(getattr(launch, name)) for name in ("args", "script", "workdir", "env")},
    )
