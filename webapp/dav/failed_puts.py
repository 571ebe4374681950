"""A second after a PUT has failed, rclone deletes its path, to clear away what it takes for half a file.

Here a failed PUT leaves the old file whole, so that DELETE has to be told from one that the user means.
"""

import threading
import time
from collections.abc import Hashable

REMEMBERED_SECONDS = 5

_failed_at: dict[Hashable, float] = {}
_lock = threading.Lock()


def note(key: Hashable) -> None:
    with _lock:
        _forget_old()
        _failed_at[key] = time.monotonic()


def take(key: Hashable) -> bool:
    """Whether such a PUT has just failed. True once for each."""
    with _lock:
        _forget_old()
        return _failed_at.pop(key, None) is not None


def _forget_old() -> None:
    for key in [key for key, then in _failed_at.items() if time.monotonic() - then > REMEMBERED_SECONDS]:
        del _failed_at[key]
