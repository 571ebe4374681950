"""What init is told to run in an image, and with which variables."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from training.supervisor import environment
from training.supervisor.command import torchrun_arguments
from training.supervisor.images import lent_python
from training.supervisor.launch import Image, Launch, SetupError
from training.supervisor.scratch import Scratch

# These describe the node's files, which are not the image's.
_NODES_OWN = ("LD_LIBRARY_PATH", "CUDA_HOME", "LANG", "LANGUAGE", "LC_")
# Runyard's defaults, where an image may know better: it can hold its models, for one.
_IMAGE_MAY_SET = ("LANG", "HF_HOME", "TORCH_HOME", "TMPDIR", "USER", "LOGNAME")


def with_files(passed: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The node's settings that also hold in an image, and the files they name, by their place in it.

    Under their own names, the node's certificates could cover the image's.
    """
    settings: dict[str, str] = {}
    files: dict[str, str] = {}
    for name, value in passed.items():
        if name not in environment.FILE_VARIABLES:
            if not name.startswith(_NODES_OWN):
                settings[name] = value
        # Constraints are for the node's Python, and a folder of certificates holds links into the node.
        elif name != "PIP_CONSTRAINT" and os.path.isabs(value) and os.path.isfile(value):
            files.setdefault(source := os.path.realpath(value), f"{lent_python.FOLDER}/settings/{name}")
            settings[name] = files[source]
    return settings, {target: source for source, target in files.items()}


def with_settings(launch: Launch, image_id: str, settings: Mapping[str, Any]) -> Launch:
    """`settings` are those of the image's configuration."""
    assert launch.image
    image = replace(
        launch.image,
        id=image_id,
        entrypoint=settings.get("Entrypoint") or [],
        command=settings.get("Cmd") or [],
        env=dict(entry.partition("=")[::2] for entry in settings.get("Env") or []),
        user=settings.get("User") or "",
    )
    # An image's own command counts on the runtimes' default.
    default = launch.results.target if launch.command or launch.script or launch.module else "/"
    workdir = launch.workdir or (settings.get("WorkingDir") or "").rstrip("/") or default
    return replace(launch, image=image, workdir=workdir)


def for_image(launch: Launch, image: Image, scratch: Scratch, passed: Mapping[str, str]) -> dict[str, Any]:
    return {
        **_program(launch, image, scratch),
        "env": _variables(launch, image, scratch, passed),
        "shields": list(lent_python.SHIELDS),
        "workdir": os.path.normpath(launch.workdir or "/"),
        "may_create_workdir": True,
        "script": launch.script,
        "user": image.user.partition(":")[0] or "0",
        "home": f"{scratch.given_in_job}/home",
    }


def _program(launch: Launch, image: Image, scratch: Scratch) -> dict[str, Any]:
    """The first of `programs` that the image has replaces argv[0]. `lacking` is said if it has none."""
    if launch.command is not None:
        argv, programs = ["sh", "-c", launch.command], ["/bin/bash", "bash", "/bin/sh", "sh"]
        lacking = "The image has neither bash nor sh to run the command. Give `args` to its own instead."
    elif launch.script is not None or launch.module is not None:
        argv = ["python", lent_python.TORCHRUN, *torchrun_arguments(launch, scratch)]
        programs = ["python", "python3"]
        lacking = "The image has no python or python3 on its PATH. Choose one with Python and torch."
    elif argv := [*image.entrypoint, *(launch.args or image.command)]:
        programs, lacking = argv[:1], f"The image has no program {argv[0]} that can be run."
        if launch.args and not image.entrypoint:
            lacking += " Arguments replace the image's whole CMD, so begin them with a program."
    else:
        raise SetupError("The image has no ENTRYPOINT or CMD. Give the job a command or a script.")
    return {"argv": argv, "programs": programs, "lacking": lacking}


def _variables(launch: Launch, image: Image, scratch: Scratch, passed: Mapping[str, str]) -> dict[str, str]:
    ours = environment.job_environment(launch, scratch, passed)
    del ours["HOME"]
    asked = launch.env | launch.secrets.env
    # The others are in the container's own environment, where a GPU's driver may have changed them.
    kept = (*_IMAGE_MAY_SET, *lent_python.SHIELDS, *passed, "HOME")
    variables = {
        # Or tar, as user 0, would fail to give files to other users.
        "TAR_OPTIONS": image.env.get("TAR_OPTIONS", "--no-same-owner"),
        **ours,
        **{name: image.env[name] for name in kept if name in image.env},
        "PATH": ":".join([*scratch.programs, image.env.get("PATH") or ":".join(environment.SYSTEM_PATH)]),
        **asked,
    }
    if image.env.get("PYTHONPATH") and "PYTHONPATH" not in asked:
        return variables | {"PYTHONPATH": f"{image.env['PYTHONPATH']}:{ours['PYTHONPATH']}"}
    return variables | {"PYTHONPATH": ours["PYTHONPATH"]}
