"""A running transfer's counts. Saving them is also how it learns that it was cancelled."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from jobs.transfers.errors import Interrupted, Stopped
from jobs.transfers.models import Transfer, TransferState

Item = TypeVar("Item")
Answer = TypeVar("Answer")

SAVE_SECONDS = 0.25
PARALLEL_REQUESTS = 6
# The waits before each new try at something that was interrupted.
PAUSES = (0.5, 1.0, 2.0, 5.0, 10.0, 20.0)


class Progress:
    """Any thread may count, but only the one that made this touches the database."""

    def __init__(self, transfer: Transfer) -> None:
        self._transfer = transfer
        self._owner = threading.current_thread()
        self._counting = threading.Lock()
        self._stopped = threading.Event()
        self._save_at = 0.0
        self.bytes = self.files = 0

    def begin(self, stage: str, total_bytes: int | None = None, total_files: int | None = None) -> None:
        self.bytes = self.files = 0
        self.save(stage=stage, total_bytes=total_bytes, total_files=total_files)

    def add(self, size: int = 0, files: int = 0) -> None:
        with self._counting:
            self.bytes += size
            self.files += files
        self.check()

    def check(self) -> None:
        if self._stopped.is_set():
            raise Stopped
        if time.monotonic() >= self._save_at and threading.current_thread() is self._owner:
            self.save()

    def save(self, **changes: Any) -> None:
        """Raises Stopped, and changes nothing, unless the transfer is still running."""
        changes = {"done_bytes": self.bytes, "done_files": self.files} | changes
        if not Transfer.objects.filter(pk=self._transfer.pk, state=TransferState.RUNNING).update(**changes):
            raise Stopped
        for field, value in changes.items():
            setattr(self._transfer, field, value)
        self._save_at = time.monotonic() + SAVE_SECONDS

    def insist(self, attempt: Callable[[], Answer], reached: Callable[[], int] = int) -> Answer:
        """Try again after interruptions, and go on doing so for as long as `reached` grows."""
        pauses, best = iter(PAUSES), reached()
        while True:
            try:
                return attempt()
            except Interrupted:
                if reached() > best:
                    pauses, best = iter(PAUSES), reached()
                if (pause := next(pauses, None)) is None:
                    raise
                until = time.monotonic() + pause
                while (left := until - time.monotonic()) > 0:
                    self._stopped.wait(min(left, SAVE_SECONDS))
                    self.check()

    def in_parallel(self, work: Callable[[Item], object], items: Iterable[Item]) -> None:
        """On daemon threads: Python waits at exit for those of a ThreadPoolExecutor."""
        pending = list(items)[::-1]
        failures: list[Exception] = []

        def drain() -> None:
            try:
                while not self._stopped.is_set():
                    with self._counting:
                        if not pending:
                            return
                        item = pending.pop()
                    work(item)
            except Exception as error:
                failures.append(error)
                self._stopped.set()

        count = min(PARALLEL_REQUESTS, len(pending))
        threads = [threading.Thread(target=drain, name="transfer-request", daemon=True) for _ in range(count)]
        for thread in threads:
            thread.start()
        try:
            for thread in threads:
                while thread.is_alive():
                    thread.join(SAVE_SECONDS)
                    self.save()
        except BaseException:
            self._stopped.set()
            for thread in threads:
                thread.join()
            raise
        if failures:
            raise failures[0]
