"""The job's own layer, in its home. It starts empty, and takes whatever the job installs with pip."""

import json
import os
import stat
from collections.abc import Iterable
from typing import Any

from training.supervisor.environments import layers
from training.supervisor.job_files import JobFiles
from training.supervisor.launch import Mount, SetupError
from training.supervisor.scratch import Scratch

_FOLDER = "home/.runyard-venv"


def on_node(scratch: Scratch) -> None:
    _create(scratch, layers.this_python(), layers.own_scripts())


def on_cached(scratch: Scratch, cached: Mount) -> list[str]:
    """Returns the build's notices. A setup.py could write anything there, so it is read as a job's files."""
    files, prefix = JobFiles([cached]), cached.target
    try:
        python = json.loads(files.read(f"{prefix}/{layers.DESCRIPTION}", 1 << 20))
        if not python["version"].replace(".", "").isalnum():
            raise ValueError(python["version"])
        python["packages"].insert(0, layers.packages_folder(prefix, python))
        python["prefixes"].insert(0, prefix)
        notices = [str(text)[:500] for text in python["notices"][:10]]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise SetupError("A package damaged the environment while it was installed.") from None
    if files.kind(f"{layers.lab_folder(prefix)}/static"):
        python["jupyterlab"] = layers.lab_folder(prefix)
    scripts = [
        (name, files.read(f"{prefix}/bin/{name}", layers.MAX_SCRIPT_BYTES))
        for name, found in files.entries(f"{prefix}/bin")
        if stat.S_ISREG(found.st_mode) and found.st_size < layers.MAX_SCRIPT_BYTES
    ]
    _create(scratch, python, scripts)
    scratch.programs.append(f"{prefix}/bin")
    return notices


def _create(scratch: Scratch, python: dict[str, Any], scripts: Iterable[tuple[str, bytes]]) -> None:
    folder, prefix = f"{scratch.given}/{_FOLDER}", f"{scratch.given_in_job}/{_FOLDER}"
    # This fails on a link that a build has left in the home.
    os.mkdir(folder)
    layers.create(folder, python)
    scratch.python = f"{prefix}/bin/python"
    layers.adopt_scripts(scripts, folder, scratch.python)
    scratch.programs.append(f"{prefix}/bin")
    # Jupyter looks for its pages, kernels and extensions under the topmost prefix only.
    prefixes = [prefix, *python["prefixes"]]
    scratch.variables |= {
        "VIRTUAL_ENV": prefix,
        "JUPYTER_PATH": ":".join(f"{each}/share/jupyter" for each in prefixes),
        "JUPYTER_CONFIG_PATH": ":".join(f"{each}/etc/jupyter" for each in prefixes),
        **({"JUPYTERLAB_DIR": python["jupyterlab"]} if python["jupyterlab"] else {}),
    }
