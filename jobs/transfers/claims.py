"""Who works on a transfer. Liveness is a held lock, so a crash frees it at once."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jobs import home


@contextmanager
def claim(transfer_id: int) -> Iterator[bool]:
    """Yields whether the caller now has the transfer to itself."""
    path = _path(transfer_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        # A file without a name is one that its last holder removed while we were opening it.
        ours = _lock(file.fileno()) and os.fstat(file.fileno()).st_nlink > 0
        try:
            yield ours
        finally:
            if ours:
                path.unlink()


def is_claimed(transfer_id: int) -> bool:
    try:
        with _path(transfer_id).open("rb") as file:
            return not _lock(file.fileno())
    except FileNotFoundError:
        return False


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _path(transfer_id: int) -> Path:
    return home.current().transfers / f"{transfer_id}.lock"
