"""Read a job's files from outside its sandbox. A symlink leads where it would for the job, or nowhere."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from training.supervisor.launch import Mount
from training.supervisor.paths import is_within, rebase

_MAX_LINKS = 40
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class JobFiles:
    """Paths are absolute, and as the job sees them. What lies in none of the mounts does not exist."""

    def __init__(self, mounts: Iterable[Mount], hidden: Iterable[str] = ()) -> None:
        self._mounts = sorted(mounts, key=lambda mount: -len(mount.target))
        self._hidden = {
            rebase(folder, source, mount.target)
            for folder in map(os.path.realpath, hidden)
            for mount in self._mounts
            if is_within(folder, source := os.path.realpath(mount.source))
        }

    def mount_of(self, path: str) -> Mount | None:
        return next((mount for mount in self._mounts if is_within(path, mount.target)), None)

    def resolve(self, path: str) -> str:
        here, parts, links = "/", path.split("/"), 0
        while parts:
            parent, here = here, os.path.normpath(os.path.join(here, parts.pop(0)))
            if (destination := self.link(here)) is not None:
                if (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                parts[:0] = destination.split("/")
                here = "/" if destination.startswith("/") else parent
        return here

    def link(self, path: str) -> str | None:
        """What a symlink says, if the path is one."""
        with suppress(OSError), self.opened(os.path.dirname(path)) as folder:
            return os.readlink(os.path.basename(path), dir_fd=folder)
        return None

    @contextmanager
    def opened(self, path: str) -> Iterator[int]:
        """A resolved path, opened name by name: another job may be swapping a folder for a link."""
        mount = self.mount_of(path)
        if mount is None or any(is_within(path, folder) for folder in self._hidden if folder != path):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        descriptor = os.open(mount.source, os.O_RDONLY)
        try:
            for name in filter(None, path[len(mount.target) :].split("/")):
                parent, descriptor = descriptor, os.open(name, _FLAGS, dir_fd=descriptor)
                os.close(parent)
            yield descriptor
        finally:
            os.close(descriptor)

    def kind(self, path: str) -> str:
        """Either "file" or "folder", and empty for anything else."""
        with suppress(OSError), self.opened(self.resolve(path)) as descriptor:
            mode = os.fstat(descriptor).st_mode
            return "folder" if stat.S_ISDIR(mode) else "file" if stat.S_ISREG(mode) else ""
        return ""

    def read(self, path: str, most: int) -> bytes:
        with self.opened(self.resolve(path)) as descriptor, open(descriptor, "rb", closefd=False) as file:
            return file.read(most) or b""

    def entries(self, folder: str) -> list[tuple[str, os.stat_result]]:
        """The names in a resolved folder, in order. Links are not followed."""
        found = []
        if folder not in self._hidden:
            with self.opened(folder) as descriptor:
                for name in sorted(os.listdir(descriptor)):
                    with suppress(FileNotFoundError):
                        found.append((name, os.lstat(name, dir_fd=descriptor)))
        return found
