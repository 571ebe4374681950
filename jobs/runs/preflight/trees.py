"""Files that a job would see, whether they lie in a folder, an archive or a commit."""

import os
import posixpath
import stat
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from typing import Literal, Protocol

from training.supervisor.job_files import JobFiles
from training.supervisor.launch import Mount

Kind = Literal["file", "folder", "link", "other", "missing"]
MAX_BYTES = 1 << 20
MAX_NAMES = 2000
_MAX_STEPS = 200


class Unknowable(Exception):
    """Its text ends the sentence "It was not checked, since"."""


def why_unchecked(error: Unknowable | OSError) -> str:
    """The system's own words could name a path of the server's."""
    return str(error) if isinstance(error, Unknowable) else "the server could not read it"


class Tree(Protocol):
    """Paths are relative to its top and pass through no link. Each method may raise OSError or Unknowable."""

    def kind(self, path: str) -> Kind: ...

    def names(self, folder: str) -> list[str]:
        """At most MAX_NAMES."""

    def read(self, path: str) -> bytes:
        """A file, up to one byte more than MAX_BYTES, or what a link says."""


def follow(tree: Tree, path: str) -> tuple[Kind, str]:
    """What a path leads to, and where. For a missing one, that is the first name that is missing."""
    here, parts = "", path.split("/")
    kind: Kind = "folder"
    for _ in range(_MAX_STEPS):
        if not parts or kind == "missing":
            return kind, here
        parent, here = here, posixpath.normpath(posixpath.join(here, parts.pop(0)))
        if here == "..":
            raise Unknowable("a link leads out of its mount")
        here = "" if here == "." else here
        kind = "missing" if kind != "folder" else tree.kind(here) if here else "folder"
        if kind == "other":
            raise Unknowable("it lies in a submodule, or is no plain file")
        if kind == "link":
            if (destination := os.fsdecode(tree.read(here))).startswith("/"):
                raise Unknowable("a link leads out of its mount")
            here, kind, parts = parent, "folder", [*destination.split("/"), *parts]
    raise Unknowable("its links go round in a circle")


class FolderTree:
    """A volume, or the folder `top` in it. Jobs may be changing it, so the system follows no link for us."""

    def __init__(self, root: Path, top: str = "") -> None:
        self._files, self._top = JobFiles([Mount(str(root), "/", False, "")]), f"/{top}"

    def kind(self, path: str) -> Kind:
        folder, name = posixpath.split(posixpath.join(self._top, path))
        with self._files.opened(folder) as descriptor:
            try:
                mode = os.lstat(name, dir_fd=descriptor).st_mode
            except FileNotFoundError:
                return "missing"
        kinds: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
        return kinds.get(stat.S_IFMT(mode), "other")

    def names(self, folder: str) -> list[str]:
        with self._files.opened(posixpath.join(self._top, folder)) as opened, os.scandir(opened) as entries:
            return [entry.name for entry in islice(entries, MAX_NAMES)]

    def read(self, path: str) -> bytes:
        if (destination := self._files.link(path := posixpath.join(self._top, path))) is not None:
            return os.fsencode(destination)
        with self._files.opened(path) as descriptor, open(descriptor, "rb", closefd=False) as file:
            return file.read(MAX_BYTES + 1) or b""


class ListedTree:
    """`kinds` has each folder too."""

    def __init__(self, kinds: Mapping[str, Kind], read: Callable[[str], bytes] = lambda _: b"") -> None:
        self._kinds, self._read = kinds, read
        self._names: dict[str, list[str]] = {}
        for path in kinds:
            folder, _, name = path.rpartition("/")
            self._names.setdefault(folder, []).append(name)

    def kind(self, path: str) -> Kind:
        return self._kinds.get(path, "missing")

    def names(self, folder: str) -> list[str]:
        return self._names.get(folder, [])[:MAX_NAMES]

    def read(self, path: str) -> bytes:
        return self._read(path)


class UnknownTree:
    def __init__(self, reason: str) -> None:
        self._reason = reason

    def kind(self, path: str) -> Kind:
        raise Unknowable(self._reason)

    def names(self, folder: str) -> list[str]:
        raise Unknowable(self._reason)

    def read(self, path: str) -> bytes:
        raise Unknowable(self._reason)
