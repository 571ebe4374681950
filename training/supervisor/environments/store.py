"""A team's cached environments, one folder to a key.

KEY/        Each job that uses it holds a shared lock on the folder, and removing it takes the exclusive one.
KEY/lock    Held by whoever builds.
KEY/venv/   What jobs see.
KEY/made/   What the build added to the job's copy of its code.
KEY/ready   Written last. Its time is that of the last use.
KEY/private In its place, if the sources changed during the build. Others then take the next key.
"""

import ctypes
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from training.supervisor.removal import remove_tree

UNUSED_SECONDS = 14 * 86400


class Entry:
    def __init__(self, store: str, key: str, pause: Callable[[], None]) -> None:
        """Keeps the folder from being pruned until `release`, or else for the life of this process."""
        self.folder = os.path.join(store, key)
        self.venv, self.made = f"{self.folder}/venv", f"{self.folder}/made"
        self.label = key[:12]
        self._ready, self._private = f"{self.folder}/ready", f"{self.folder}/private"
        while True:
            os.makedirs(self.folder, exist_ok=True)
            if (held := _lock(self.folder, fcntl.LOCK_SH)) is not None:
                self._held = held
                return
            pause()

    def is_ready(self) -> bool:
        return os.path.exists(self._ready)

    def is_private(self) -> bool:
        return os.path.exists(self._private)

    def keep_private(self) -> None:
        _create(self._private)

    def touch(self) -> None:
        with suppress(OSError):
            os.utime(self._ready)

    @contextmanager
    def turn_to_build(self, wait: Callable[[], None]) -> Iterator[None]:
        _create(f"{self.folder}/lock")
        while (held := _lock(f"{self.folder}/lock", fcntl.LOCK_EX, os.O_RDWR)) is None:
            wait()
        try:
            yield
        finally:
            os.close(held)

    def clear(self) -> None:
        for folder in (self.venv, self.made):
            remove_tree(folder)

    def publish(self) -> None:
        # After a power cut, empty files must not pass for an environment.
        with suppress(AttributeError):  # Linux only
            ctypes.CDLL(None).syncfs(self._held)
        _create(self._ready)

    def release(self) -> None:
        os.close(self._held)
        _remove_if_unused(self.folder)


def prune(store: str | os.PathLike[str]) -> None:
    """Remove what has long been unused, and what a killed build has left."""
    with suppress(FileNotFoundError):
        for name in os.listdir(store):
            _remove_if_unused(os.path.join(store, name))


def _remove_if_unused(folder: str) -> None:
    ready = f"{folder}/ready"
    with suppress(OSError):
        stale = not os.path.exists(ready) or time.time() - os.stat(ready).st_mtime > UNUSED_SECONDS
        if stale and (held := _lock(folder, fcntl.LOCK_EX)) is not None:
            try:
                with suppress(FileNotFoundError):
                    if time.time() - os.stat(ready).st_mtime <= UNUSED_SECONDS:
                        return
                    os.unlink(ready)
                remove_tree(folder)
            finally:
                os.close(held)


def _create(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))


def _lock(path: str, kind: int, flags: int = os.O_RDONLY) -> int | None:
    """None if someone else has it, or it was removed meanwhile."""
    try:
        descriptor = os.open(path, flags)
    except FileNotFoundError:
        return None
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            return descriptor
    os.close(descriptor)
    return None
