"""Make a virtual environment that also sees the packages of those beneath it.

`--system-site-packages` would skip a Python that is itself a virtual environment. A `.pth` file does
not, and pip then counts the packages beneath as installed, but never removes one.

`build` uses this inside the sandbox, so it imports nothing of Runyard's and keeps to Python 3.7.
"""

from __future__ import annotations

import os
import re
import shlex
import site
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

DESCRIPTION = "runyard.json"
ANOTHER_TORCH = "The requirements need another torch than the one that is installed."
MAX_SCRIPT_BYTES = 1 << 16
# The second form is pip's, for a path that is too long for the first or has a space in it.
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' [^\n]*python[^\n]*\n' '''\n|#!/\S*/python[0-9.]*t?( -\w+)?\n")
# For a Python that has the package but keeps its script elsewhere.
_ALWAYS = {"pip": b"pip", "pip3": b"pip", "torchrun": b"torch.distributed.run"}
_RUN_MODULE = b"#!/bin/python\nimport runpy\nrunpy.run_module('%s', run_name='__main__', alter_sys=True)\n"


def this_python() -> dict[str, Any]:
    packages = [site.getusersitepackages(), *site.getsitepackages()]
    return {
        "executable": os.path.realpath(sys.executable),
        "version": "{}.{}".format(*sys.version_info) + ("t" if "t" in sys.abiflags else ""),
        "packages": [folder for folder in dict.fromkeys(sys.path) if folder in packages],
        "prefixes": [sys.prefix],
        "jupyterlab": next(filter(os.path.isdir, [lab_folder(sys.prefix)]), ""),
    }


def lab_folder(prefix: str) -> str:
    return f"{prefix}/share/jupyter/lab"


def packages_folder(prefix: str, python: dict[str, Any]) -> str:
    return f"{prefix}/lib/python{python['version']}/site-packages"


def create(folder: str, python: dict[str, Any]) -> None:
    packages = packages_folder(folder, python)
    os.makedirs(packages)
    os.mkdir(f"{folder}/bin")
    for name in ("python", "python3", f"python{python['version']}"):
        os.symlink(python["executable"], f"{folder}/bin/{name}")
    settings = f"home = {os.path.dirname(python['executable'])}\ninclude-system-site-packages = false\n"
    _write(f"{folder}/pyvenv.cfg", os.fsencode(settings))
    # Read last, so that editable installs here win. The plain lines let pip leave these folders out of
    # an isolated build, and `addsitedir` reads the `.pth` files in them.
    lines = [f"{path}\nimport site; site.addsitedir({path!a})\n" for path in python["packages"]]
    _write(f"{packages}/~beneath.pth", os.fsencode("".join(lines)))


def scripts_in(folder: str) -> Iterator[tuple[str, bytes]]:
    for entry in os.scandir(folder):
        with suppress(OSError):
            if entry.is_file() and entry.stat().st_size < MAX_SCRIPT_BYTES:
                with open(entry.path, "rb", buffering=0) as file:
                    yield entry.name, file.read()


def own_scripts() -> Iterator[tuple[str, bytes]]:
    folders = [os.path.dirname(sys.executable)]
    if site.getusersitepackages() in sys.path:
        folders.insert(0, f"{site.getuserbase()}/bin")
    # The programs that a distribution installs need none of the job's packages.
    folders = ["/usr/local/bin" if folder in ("/usr/bin", "/bin") else folder for folder in folders]
    for folder in filter(os.path.isdir, folders):
        yield from scripts_in(folder)


def adopt_scripts(scripts: Iterable[tuple[str, bytes]], folder: str, executable: str) -> None:
    """Copy console scripts, which name the Python that they were installed for, to run on another."""
    shebang = f"#!{executable}\n"
    if len(shebang) > 127 or " " in shebang:
        shebang = f"#!/bin/sh\n'''exec' {shlex.quote(executable)} \"$0\" \"$@\"\n' '''\n"
    for name, text in [*scripts, *((name, _RUN_MODULE % module) for name, module in _ALWAYS.items())]:
        match = _SHEBANG.match(text)
        if match:
            with suppress(FileExistsError):
                _write(f"{folder}/bin/{name}", os.fsencode(shebang) + text[match.end() :], 0o755)


def _write(path: str, data: bytes, mode: int = 0o644) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(data)
