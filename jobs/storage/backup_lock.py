"""While a backup runs, nothing that its copy of the database names is removed from the home."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from jobs import home


@contextmanager
def holding_off_removals() -> Iterator[None]:
    with home.current().backup_lock.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def leave_to_remove() -> Iterator[bool]:
    """Yields False during a backup. It makes no file, since removing must work on a full disk."""
    if not home.current().backup_lock.exists():
        yield True
        return
    with home.current().backup_lock.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            granted = True
        except BlockingIOError:
            granted = False
        yield granted
