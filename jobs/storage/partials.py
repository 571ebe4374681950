"""The start of a large file whose end has not arrived.

It is kept outside its volume, so that nobody sees half a file, and is found again by its sender, size and
checksum, so that any later upload of the same bytes goes on from there.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from jobs import home
from jobs.accounts.models import User
from runyard.errors import Conflict

LIFETIME_SECONDS = 7 * 86400


class Partial:
    def __init__(self, user: User, size: int, checksum: str) -> None:
        self._path = home.current().partials / f"{user.pk}-{size}-{checksum.replace(':', '-')}"

    def arrived(self) -> int:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return 0
        return status.st_size if status.st_nlink == 1 else 0

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """For this request alone."""
        self._path.parent.mkdir(exist_ok=True)
        while True:
            with open(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o644), "r+b") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise Conflict(
                        "Another connection is sending the same file. Try again in a minute."
                    ) from None
                if not _is_at(file, self._path):  # it was finished while we opened it
                    continue
                if os.fstat(file.fileno()).st_nlink == 1:
                    yield file
                    return
                self.remove()  # a crash left it linked into a volume, where it must not change

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def remove_abandoned() -> None:
    for path in home.current().partials.glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > LIFETIME_SECONDS:
                path.unlink()


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
