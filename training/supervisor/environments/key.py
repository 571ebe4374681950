"""The name under which an environment is cached: a digest of whatever decides what pip installs."""

import hashlib
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from training.supervisor.environments import layers
from training.supervisor.environments.requirement_files import RequirementFiles
from training.supervisor.job_files import JobFiles
from training.supervisor.launch import Mount

_FORMAT = 1
_LARGE_BYTES = 8 << 20
# These steer pip, the programs that it runs, or a compiler. A seed or a tracker's key does not.
_BUILD_VARIABLE = re.compile(
    r"(PIP|LD|DYLD|GIT|SSL|XDG|BASH|SETUPTOOLS|CMAKE|CARGO|NVCC)_.*|PYTHON.*|.*(_PROXY|_CA_BUNDLE|FLAGS)"
    r"|.*(BUILD|COMPILE|CUDA|_WITH_).*|PATH|CPATH|LIBRARY_PATH|HOME|TMPDIR|ENV|NETRC|CC|CXX",
    re.IGNORECASE,
)
_NOT_SOURCE = re.compile(r"\.git|__pycache__|\.ipynb_checkpoints")
_BY_SETUPTOOLS = re.compile(r"(.*/)?(build/(lib|(lib|bdist|temp)\.[^/]*|scripts-[^/]*)|[^/]*\.egg-info)")

# For each local path, a digest of each file in it.
Contents = dict[str, dict[str, str]]


def key_of(wanted: RequirementFiles, contents: Contents, variables: Mapping[str, str], base: object) -> str:
    parts = [
        _FORMAT,
        base,
        list(wanted.texts.values()),
        # An editable install points at its folder.
        [(path if option == "-e" else "", contents[path]) for path, option in wanted.local.items()],
        {
            name: value
            for name, value in variables.items()
            if name in wanted.mentioned or _BUILD_VARIABLE.fullmatch(name)
        },
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def node_python() -> object:
    python = layers.this_python()
    installed = [
        sorted(name for name in os.listdir(folder) if name.endswith(("-info", ".pth", ".egg-link")))
        for folder in python["packages"]
    ]
    return [sys.version, python, installed]


class Digests:
    def __init__(self, files: JobFiles, code: Mount | None, pause: Callable[[], None]) -> None:
        """The code is copied anew for each job, so its files' times mean nothing and no build was in it."""
        self._files, self._code, self._pause = files, code, pause

    def of(self, local: Mapping[str, str]) -> Contents:
        return {path: dict(self._walk(path, "", option, ())) for path, option in local.items()}

    def _walk(self, path: str, name: str, option: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        # What cannot be read here, pip cannot read either.
        with suppress(OSError):
            path = self._files.resolve(path)
            with self._files.opened(path) as descriptor:
                if stat.S_ISREG(os.fstat(descriptor).st_mode):
                    yield name, self._digest(path, descriptor)
                    return
            if path not in above and not (above and option == "-f"):
                yield from self._inside(path, name, option, (*above, path))

    def _inside(
        self, folder: str, name: str, option: str, above: tuple[str, ...]
    ) -> Iterator[tuple[str, str]]:
        self._pause()
        entries = self._files.entries(folder)
        if any(inner == "pyvenv.cfg" for inner, _ in entries):
            return
        in_code = self._files.mount_of(folder) == self._code
        for inner, found in entries:
            path, relative = f"{folder}/{inner}", os.path.join(name, inner)
            if _NOT_SOURCE.fullmatch(inner) or (not in_code and _BY_SETUPTOOLS.fullmatch(relative)):
                continue
            if stat.S_ISREG(found.st_mode):
                with suppress(OSError), self._files.opened(path) as descriptor:
                    yield relative, self._digest(path, descriptor)
            else:
                yield from self._walk(path, relative, option, above)

    def _digest(self, path: str, descriptor: int) -> str:
        found = os.fstat(descriptor)
        if found.st_size > _LARGE_BYTES and self._files.mount_of(path) != self._code:
            return f"{found.st_size} {found.st_mtime_ns} {found.st_ino}"
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
