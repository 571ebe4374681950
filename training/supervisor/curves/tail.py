"""Follow a file that a job appends lines to."""

import errno
import os
import stat
from contextlib import suppress

from training.supervisor.holes import release
from training.supervisor.records import Events

MAX_LINE_BYTES = 1 << 20
_READ_BYTES = 1 << 17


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
        release(self._descriptor, self._offset - len(data) + known, self._offset)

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
