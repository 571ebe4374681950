"""Follow the file that a job appends its metrics to. The job controls it, so nothing is trusted."""

import errno
import json
import os
import reprlib
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from training.supervisor.links import MOST_LINKS, Links
from training.supervisor.records import Events

MAX_LINE_BYTES = 1 << 20
MAX_NAME_LENGTH = 250
MAX_SERIES = 10_000
_MAX_STEP = 2**63 - 1
_READ_BYTES = 1 << 17
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


class Tail:
    """The whole lines added to a file that may be truncated, removed or replaced."""

    def __init__(self, path: str, events: Events) -> None:
        self._path = path
        self._events = events
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        self._rewind()

    def _rewind(self) -> None:
        self.behind = True
        self._offset = 0
        self._last_bytes = self._half_line = b""
        self._skipping = False

    def read(self) -> list[bytes]:
        # Reading the last bytes again shows a file that was truncated and has grown back.
        known = len(self._last_bytes)
        data = os.pread(self._descriptor, known + _READ_BYTES, self._offset - known)
        self.behind = len(data) == known + _READ_BYTES
        if not data.startswith(self._last_bytes):
            self._rewind()
            return []
        # Whatever is left in a replaced file is read before the new one.
        if len(data) == known:
            self._reopen()
            return []
        self._offset += len(data) - known
        self._last_bytes = data[-256:]

        *lines, self._half_line = (self._half_line + data[known:]).split(b"\n")
        if lines and self._skipping:
            self._skipping = False
            del lines[0]
        if self._skipping or len(self._half_line) > MAX_LINE_BYTES:
            self._events.notice("long line", "A line of over 1 MB in the metrics file was skipped.")
            self._skipping, self._half_line = True, b""
            self._skip_hole()
        return lines

    def rest(self) -> bytes:
        return self._half_line

    def _skip_hole(self) -> None:
        """A sparse file can hold terabytes of nothing."""
        try:
            offset = os.lseek(self._descriptor, self._offset, os.SEEK_DATA)
        except OSError as error:
            offset = os.fstat(self._descriptor).st_size if error.errno == errno.ENXIO else self._offset
        if offset > self._offset:
            self._offset, self._last_bytes = offset, b""

    def _reopen(self) -> None:
        with suppress(OSError):
            found = os.lstat(self._path)
            if os.path.samestat(found, os.fstat(self._descriptor)):
                return
            if not stat.S_ISREG(found.st_mode):
                self._events.notice("replaced", "The metrics file is no longer a plain file and is not read.")
                return
            descriptor = os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.close(self._descriptor)
                self._descriptor = descriptor
                self._rewind()
            else:
                os.close(descriptor)


class Metrics:
    def __init__(self, path: str, events: Events, on_checkpoint: Callable[[str, int], None]) -> None:
        self._tail = Tail(path, events)
        self._events = events
        self._on_checkpoint = on_checkpoint
        self.links = Links(events)
        self._last_steps: dict[str, int] = {}
        self._began = time.time()

    def read(self) -> bool:
        """Take in a bounded amount, and say whether there may be more."""
        try:
            lines = self._tail.read()
        except OSError as error:
            self._events.notice("unreadable", f"The metrics file could not be read: {error.strerror}.")
            return False
        for line in lines:
            self._take(line)
        return self._tail.behind

    def close(self) -> None:
        # The second round notices a file that was replaced just before the end.
        for _ in range(2):
            while self.read():
                self._events.flush()
        self._take(self._tail.rest())

    def _take(self, line: bytes) -> None:
        # NULs fill the gap that a writer leaves when the file is truncated under it.
        text = line.decode(errors="replace").strip("\ufeff\0 \t\r")
        if not text:
            return
        try:
            record = json.loads(text)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            self._skipped("line", "A line of the metrics file is not a JSON object", text)
            return

        step = self._step(record.pop("step", None))
        written, now = record.pop("_time", None), time.time()
        if type(written) not in (int, float) or not self._began - 60 <= written <= now + 60:
            written = now
        if "_checkpoint" in record:
            path = record.pop("_checkpoint")
            if isinstance(path, str) and 0 < len(path) < 4096 and "\0" not in path and step is not None:
                self._on_checkpoint(path, step)
            else:
                self._skipped("checkpoint", "A checkpoint needs a path and a whole step", text)

        if "_link" in record:
            link = record.pop("_link")
            if not (isinstance(link, dict) and self.links.add(link.get("name"), link.get("url"))):
                rule = f"A job has up to {MOST_LINKS} links, each a name and an http(s) URL with no secret"
                self._events.notice("link", f"{rule}. One was skipped.")

        by_step: dict[int, dict[str, float]] = {}
        for name, value in self._values(record):
            own = min(self._last_steps.get(name, -1) + 1, _MAX_STEP) if step is None else step
            self._last_steps[name] = own
            by_step.setdefault(own, {})[name] = value
        for own, values in by_step.items():
            self._events.add("points", time=written, source="track", step=own, values=values)

    def _step(self, step: Any) -> int | None:
        if type(step) is float and step.is_integer():
            step = int(step)
        if step is None or (type(step) is int and -_MAX_STEP - 1 <= step <= _MAX_STEP):
            return step
        self._events.notice(
            "step", f"A step is not a 64-bit whole number, so the next step was used: {self._excerpt(step)}"
        )
        return None

    def _values(self, record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
        for key, value in record.items():
            name = prefix + key
            if name not in self._last_steps and not self._is_usable(name := self._events.mask(name)):
                continue
            if type(value) is float:
                yield name, value
            elif isinstance(value, dict):
                yield from self._values(value, f"{name}/")
            elif (isinstance(value, int) and value.bit_length() < 1024) or value in _NOT_FINITE:
                yield name, float(value)
            else:
                self._skipped("value", "A metric's value is not a number", name)

    def _is_usable(self, name: str) -> bool:
        if name in self._last_steps:
            return True
        if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
            self._skipped("name", f"A metric's name is not 1 to {MAX_NAME_LENGTH} printable characters", name)
        elif len(self._last_steps) >= MAX_SERIES:
            self._skipped("series", f"A job can have at most {MAX_SERIES:,} series", name)
        else:
            return True
        return False

    def _skipped(self, subject: str, problem: str, example: str) -> None:
        self._events.notice(subject, f"{problem}. Skipped, as are others like it: {self._excerpt(example)}")

    def _excerpt(self, value: object) -> str:
        # Masked before it is cut, since a part of a secret would not be recognised.
        if isinstance(value, str):
            return repr(self._events.mask(value)[:80])
        uncut = reprlib.Repr()
        uncut.maxstring = uncut.maxlong = MAX_LINE_BYTES
        return self._events.mask(uncut.repr(value))[:80]
