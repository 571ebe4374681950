"""A thread that copies each checkpoint to a store, and waits out any outage."""

import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from training.engine.console import UserError, brief, say
from training.engine.stores.base import MAX_PAUSE_SECONDS, Store


class Taken(UserError):
    """Another run writes to the folder now. Trying again cannot help."""


def default_run_name(results: Path) -> str:
    job = [os.environ.get("RUNYARD_JOB_NAME") or results.name, os.environ.get("RUNYARD_JOB_ID")]
    return re.sub(r"[^\w=-]+", "-", "-".join(filter(None, job)))


class Sender(ABC):
    def __init__(self, store: Store, unsent: list[Path]) -> None:
        self._store, self._waiting = store, unsent
        self._changed = threading.Condition()
        self._closed = False
        self._fault: UserError | None = None
        self._failing_since = self._failed_at = 0.0
        threading.Thread(target=self._send_all, name="archive", daemon=True).start()

    @abstractmethod
    def _send(self, folder: Path, sent: set[str]) -> None:
        """`sent` is for `Store.put_folder`."""

    def add(self, checkpoint: Path) -> None:
        with self._changed:
            self._waiting.append(checkpoint)
            self._changed.notify_all()
        if isinstance(self._fault, Taken):
            self.finish(0)

    def still_needs(self, checkpoint: Path) -> bool:
        return checkpoint in self._waiting

    def finish(self, patience: float) -> None:
        """Waits for as long as the store takes files, and for `patience` seconds while it takes none."""
        with self._changed:
            began = time.monotonic()
            self._changed.notify_all()  # ends the pause before a retry
            if self._waiting:
                say(f"Sending {self._names()}, of which the results keep a copy.")
            while self._waiting:
                failing_for = self._failed_at - max(began, self._failing_since)
                if isinstance(self._fault, Taken) or (self._fault and failing_for >= patience):
                    raise UserError(f"{self._fault} Not sent, but whole in the results: {self._names()}.")
                self._changed.wait()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _names(self) -> str:
        return ", ".join(folder.name for folder in self._waiting)

    def _send_all(self) -> None:
        sent: set[str] = set()
        while not isinstance(self._fault, Taken):
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
            if self._closed:
                return
            folder, before = self._waiting[0], len(sent)
            try:
                self._send(folder, sent)
            except Exception as error:  # whatever it is, a thread that ended would keep `finish` waiting
                if folder.exists():
                    self._pause_after(error, folder, has_progressed=len(sent) > before)
                    continue
                say(f"{folder.name} was deleted meanwhile, so it is not sent.")
            else:
                say(f"Sent {folder.name} to {self._store.location}")
            with self._changed:
                self._fault, sent = None, set()
                del self._waiting[0]
                self._changed.notify_all()

    def _pause_after(self, error: Exception, folder: Path, has_progressed: bool) -> None:
        fault = error if isinstance(error, UserError) else self._store.error(folder.name, brief(error))
        with self._changed:
            self._failed_at = time.monotonic()
            if self._fault is None and not isinstance(fault, Taken):
                say(f"{fault} Training goes on, and {folder.name} is kept until it can be sent.")
            if self._fault is None or has_progressed:
                self._failing_since = self._failed_at
            self._fault = fault
            self._changed.notify_all()
            self._changed.wait(min(0.5 + self._failed_at - self._failing_since, MAX_PAUSE_SECONDS))


@contextmanager
def sending_on_failure(sender: Sender | None) -> Iterator[None]:
    """A run that fails or is stopped still sends what it has, unless the store is down."""
    try:
        yield
    except (UserError, torch.OutOfMemoryError):
        try:
            if sender:
                sender.finish(patience=0)
        except UserError as error:
            say(str(error))
        raise
