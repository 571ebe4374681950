"""Append to the spool's JSON-lines files, whole records only, whatever the disk does."""

import json
import os
import reprlib
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from training.supervisor.masking import Masker

_BACKLOG_BYTES = 8 << 20
_RETRY_SECONDS = 0.5
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def encode(record: dict[str, Any]) -> bytes:
    # A lone surrogate, from a file name or a JSON escape, has no UTF-8 form.
    return _encode(record).encode(errors="replace") + b"\n"


class RecordFile:
    """While the disk is full records wait in memory. Past a limit they are dropped and counted."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
        self.size = os.fstat(self._descriptor).st_size
        self.error = ""
        self.dropped_bytes = 0
        self._backlog = bytearray()
        self._retry_at = 0.0

    def append(self, record: dict[str, Any]) -> None:
        line = encode(record)
        if self.error and len(self._backlog) + len(line) > _BACKLOG_BYTES:
            self.dropped_bytes += len(line)
        else:
            self._backlog += line

    def flush(self) -> None:
        if not self._backlog or time.monotonic() < self._retry_at:
            return
        written = 0
        try:
            while written < len(self._backlog):
                written += os.pwrite(self._descriptor, self._backlog[written:], self.size + written)
            self.error = ""
        except OSError as error:
            self.error = error.strerror or str(error)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            # The whole records stay: a reader's cursor may already be past them.
            written = self._backlog.rfind(b"\n", 0, written) + 1
            with suppress(OSError):
                os.ftruncate(self._descriptor, self.size + written)
        self.size += written
        del self._backlog[:written]

    def close(self) -> None:
        self._retry_at = 0.0
        self.flush()
        self.dropped_bytes += len(self._backlog)
        with suppress(OSError):
            os.fsync(self._descriptor)
        os.close(self._descriptor)


class Events:
    """Any thread may add an event. The supervisor's main loop writes them."""

    def __init__(self, path: Path, masker: Masker | None = None) -> None:
        self.path = path
        self.mask = (masker or Masker()).text
        self.file = RecordFile(path)
        self._waiting: deque[dict[str, Any]] = deque()
        self._noticed: set[str] = set()

    def add(self, kind: str, **fields: Any) -> None:
        self._waiting.append({"type": kind, "time": time.time(), **fields})

    def notice(self, subject: str, text: str) -> None:
        """Tell the job's owner, once for each subject."""
        if subject not in self._noticed:
            self._noticed.add(subject)
            self.add("notice", text=self.mask(text))

    def skipped(self, subject: str, problem: str, example: object) -> None:
        if subject not in self._noticed:
            self.notice(subject, f"{problem}. Skipped, as are others like it: {self.excerpt(example)}")

    def excerpt(self, value: object) -> str:
        # Masked before it is cut, since a part of a secret would not be recognised.
        if isinstance(value, str):
            return repr(self.mask(value)[:80])
        uncut = reprlib.Repr()
        uncut.maxstring = uncut.maxlong = sys.maxsize
        return self.mask(uncut.repr(value))[:80]

    def flush(self) -> None:
        while self._waiting:
            self.file.append(self._waiting.popleft())
        self.file.flush()


def drop_torn_record(path: Path) -> None:
    """Cut off what a kill or a power cut left after the last whole record."""
    with suppress(FileNotFoundError), open(path, "r+b") as file:
        end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(0, end - 65536))
            if (newline := file.read(end - start).rfind(b"\n")) >= 0:
                end = start + newline + 1
                break
            end = start
        file.truncate(end)
