"""What of a spool the server has yet to get."""

from base64 import b64encode
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jobs.executors.mirror import GROWING_FILES
from training.supervisor.spool import ExitRecord, Spool


class Outgoing:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._screen_sent = self._screen_read = ""
        self.is_behind = False

    def read(self, sizes: dict[str, int], budget: int, ended: ExitRecord | None) -> dict[str, Any]:
        """Empty if there is nothing new. `sizes` are the server's, and `ended` must have been read first."""
        screen = ""
        with suppress(FileNotFoundError):
            screen = self._spool.screen.read_text()  # before the log, of which it names an offset
        upload: dict[str, Any] = {}
        self.is_behind = False
        for name in GROWING_FILES:
            data, has_more = _lines_from(
                getattr(self._spool, name), sizes[name], budget // len(GROWING_FILES)
            )
            self.is_behind |= has_more
            if data:
                upload[name] = {"offset": sizes[name], "data": b64encode(data).decode()}
        if not self.is_behind:
            if screen != self._screen_sent and len(screen) <= budget:
                upload["screen"] = self._screen_read = screen
            if ended:
                upload["exit"] = asdict(ended)
        return upload

    def confirm(self) -> None:
        self._screen_sent = self._screen_read


def _lines_from(path: Path, offset: int, most: int) -> tuple[bytes, bool]:
    """Whole lines, or a part of one that is longer than `most`. Also says whether there may be more."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            data = file.read(most)
    except FileNotFoundError:
        return b"", False
    has_more = len(data) == most
    return data[: data.rfind(b"\n") + 1] or (data if has_more else b""), has_more
