"""Learn that a file was written to without polling it fifty times a second (Linux inotify)."""

import ctypes
import os
import sys
from contextlib import suppress

_MODIFIED = 2


def watch(path: str) -> int | None:
    """A descriptor that is readable after a write, or None where the system has none to give."""
    if sys.platform != "linux":
        return None
    libc = ctypes.CDLL(None)
    descriptor: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if descriptor < 0:
        return None
    if libc.inotify_add_watch(descriptor, os.fsencode(path), _MODIFIED) < 0:
        os.close(descriptor)
        return None
    return descriptor


def acknowledge(descriptor: int) -> None:
    with suppress(BlockingIOError):
        os.read(descriptor, 4096)
