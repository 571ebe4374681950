"""Tensor-core activity from DCGM, through its `dcgmi` client and the node's own host engine.

The client's output has kept its form while the library's structures changed with each major version.
"""

import os
import re
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_TENSOR_ACTIVE = "1004"
_RETRY_SECONDS = 300
_STALE_SECONDS = 5
_LISTED = re.compile(r"^\|\s*([0-9]+)\s*\| Name:(?:.*\n){1,3}?.*Device UUID: (GPU-[0-9a-f-]+)", re.MULTILINE)
_ROW = re.compile(rb"^GPU ([0-9]+) +(\S+)", re.MULTILINE)


class Dcgm:
    def __init__(self, uuids: Sequence[str]) -> None:
        self._wanted = uuids
        # DCGM numbers GPUs in its own way.
        self._uuids: dict[int, str] = {}
        self._monitor: Any = None
        self._unread = b""
        self._latest: dict[str, tuple[float, float]] = {}
        self._retry_at = 0.0

    def read(self) -> dict[str, float]:
        """Percentages by UUID, for the GPUs that have one."""
        now = time.monotonic()
        if self._monitor is None and now >= self._retry_at:
            self._retry_at = now + _RETRY_SECONDS
            self._start()
        for number, text in _ROW.findall(self._new_lines() if self._monitor else b""):
            uuid = self._uuids.get(int(number), "")
            try:
                self._latest[uuid] = (now, round(100 * float(text), 1))
            except ValueError:  # N/A
                self._latest.pop(uuid, None)
        return {uuid: value for uuid, (at, value) in self._latest.items() if now - at < _STALE_SECONDS}

    def close(self) -> None:
        monitor, self._monitor = self._monitor, None
        if monitor:
            monitor.send_signal(signal.SIGKILL)  # the engine drops a client's watches with its connection
            monitor.stdout.close()
            monitor.wait()

    def _start(self) -> None:
        import subprocess  # most launches do not need it

        quiet: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
        }
        with suppress(OSError, subprocess.SubprocessError):
            listing = subprocess.run(["dcgmi", "discovery", "-l"], timeout=5, **quiet).stdout
            listed = _LISTED.findall(listing.decode(errors="replace"))
            self._uuids = {int(number): uuid for number, uuid in listed if uuid in self._wanted}
            if self._uuids:
                command = ["dcgmi", "dmon", "-e", _TENSOR_ACTIVE, "-d", "1000"]
                self._monitor = subprocess.Popen([*command, "-i", ",".join(map(str, self._uuids))], **quiet)
                os.set_blocking(self._monitor.stdout.fileno(), False)

    def _new_lines(self) -> bytes:
        with suppress(BlockingIOError):
            data = os.read(self._monitor.stdout.fileno(), 1 << 16)
            if not data:
                self.close()
            lines, _, self._unread = (self._unread + data).rpartition(b"\n")
            return lines
        return b""
