"""What uploads and downloads share: batches, a count of progress, and patience."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import httpx

from runyard.client import connection
from runyard.errors import Conflict, ServerUnreachable
from runyard.files import bundles

Item = TypeVar("Item")
# Takes the bytes done and their total.
Progress = Callable[[int, int | None], None]

BATCH_BYTES = 16 << 20
# The server may have to read a large file through for its checksum before it answers.
SLOW_ANSWER = httpx.Timeout(120, connect=10, read=3600)
_MAX_NAME_BYTES = 400_000  # escaped as JSON, they must fit the server's limit on a request


def batched(
    items: Iterable[Item], name: Callable[[Item], str], size: Callable[[Item], int]
) -> Iterator[list[Item]]:
    batch: list[Item] = []
    names = sizes = 0
    for item in items:
        batch.append(item)
        names, sizes = names + len(name(item).encode()), sizes + size(item)
        if len(batch) == bundles.MAX_FILES or names > _MAX_NAME_BYTES or sizes >= BATCH_BYTES:
            yield batch
            batch, names, sizes = [], 0, 0
    if batch:
        yield batch


class Tally:
    """Bytes by file, so that a file which is taken up again is not counted twice."""

    def __init__(self, total: int, progress: Progress | None) -> None:
        self._total, self._progress = total, progress
        self._by_name: dict[str, int] = {}
        self.done = 0

    def set(self, name: str, done: int) -> None:
        self.done += done - self._by_name.get(name, 0)
        self._by_name[name] = done
        if self._progress:
            self._progress(self.done, max(self._total, self.done))

    def persist(self, step: Callable[[], None]) -> None:
        """Repeat an interrupted step, while the tries get further or the server may be restarting."""
        furthest, deadline = -1, 0.0
        while True:
            try:
                return step()
            except (ServerUnreachable, Conflict):
                if self.done > furthest:
                    furthest, deadline = self.done, time.monotonic() + connection.RECONNECT_SECONDS
                if time.monotonic() >= deadline:
                    raise
                time.sleep(connection.POLL_SECONDS)
