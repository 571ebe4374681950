"""Lend a container the supervisor's own Python, so that init runs in any image, even an empty one.

It comes with the node's loader and libraries and uses none of the image's. The job never runs on it.
"""

import ctypes
import os
import sys
from typing import Any

from training.supervisor import interpreter
from training.supervisor.paths import is_within
from training.supervisor.view import Entry

FOLDER = "/run/runyard-init"
# Alone in its folder, since an older Python puts a script's folder on its search path.
TORCHRUN = f"{FOLDER}/launcher/torchrun.py"
PYTHON = (f"{FOLDER}/bin/python", "-I", "-S", "-B", "-X", "utf8")
LIBRARIES = f"{FOLDER}/shared"
HAND_OVER = f"{FOLDER}/hand-over"
# A container starts with these values in place of the image's, which could break the lent Python.
SHIELDS = {"LD_PRELOAD": "", "LD_AUDIT": "", "LC_ALL": "C"}
_SUPERVISOR = f"{FOLDER}/training/supervisor"
_AT_BASE = 7


class _Loaded(ctypes.Structure):
    """The beginning of struct dl_phdr_info."""

    _fields_ = [("address", ctypes.c_size_t), ("path", ctypes.c_char_p)]


def init() -> tuple[list[str], list[Entry]]:
    """The command that starts init in a container, and the mounts that it needs."""
    loader, sources = parts()
    sources[_SUPERVISOR] = interpreter.SUPERVISOR
    command = [*(through(loader) if loader else []), *PYTHON, f"{_SUPERVISOR}/images/entry.py", HAND_OVER]
    return command, [("read", target, os.path.realpath(source)) for target, source in sources.items()]


def through(loader: str, *more_libraries: str) -> list[str]:
    return [loader, "--library-path", ":".join([LIBRARIES, *more_libraries])]


def parts() -> tuple[str, dict[str, str]]:
    """The loader's place in the container, and the source of each of the Python's parts by its own."""
    library, loader = os.path.dirname(os.__file__), ""
    sources = {
        PYTHON[0]: sys.executable,
        f"{FOLDER}/{sys.platlibdir}/{os.path.basename(library)}": library,
        TORCHRUN: f"{interpreter.SUPERVISOR}/torchrun.py",
    }
    libc = ctypes.CDLL(None)
    libc.getauxval.restype = ctypes.c_size_t
    for path, address in _shared_objects(libc).items():
        if not is_within(os.path.realpath(path), os.path.realpath(library)):
            sources[target := f"{LIBRARIES}/{os.path.basename(path)}"] = path
            if address == libc.getauxval(_AT_BASE):
                loader = target
    return loader, sources


def _shared_objects(libc: ctypes.CDLL) -> dict[str, int]:
    """Those of this process, by the names they were asked for. It has loaded all that init will."""
    found = {}

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(_Loaded), ctypes.c_size_t, ctypes.c_void_p)
    def note(loaded: Any, *_: object) -> int:
        path = os.fsdecode(loaded.contents.path or b"")
        if path.startswith("/") and os.path.exists(path) and not os.path.samefile(path, sys.executable):
            found[path] = loaded.contents.address
        return 0

    libc.dl_iterate_phdr(note, None)
    return found
