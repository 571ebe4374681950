"""Browse and search a log of any size, line by line and from any place in it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from jobs.telemetry.logs import uncoloured
from jobs.telemetry.records import Record, read_records, record_start, size_of

# A search that finds little stops after this much, and says where to go on.
SCAN_BYTES = 64 << 20
MAX_CHARACTERS = 500_000
_BLOCK_BYTES = 1 << 18
_STORED_COLOUR = re.compile(rb"\\u001b\[[0-9;:]*m")


class Place(NamedTuple):
    """A line: the offset of its record, and its position there. It never changes."""

    offset: int
    line: int = 0

    def __str__(self) -> str:
        return f"{self.offset}-{self.line}"


@dataclass(frozen=True)
class Filter:
    search: str = ""
    rank: int | None = None

    def may_match(self, stored: bytes) -> bool:
        """Records as they are stored. Most of a search is spent here, so nothing is parsed."""
        if self.rank is not None and b'"rank":%d,' % self.rank not in stored:
            return False
        if not self.search:
            return True
        if b"\\u001b" in stored:
            stored = _STORED_COLOUR.sub(b"", stored)
        wanted = json.dumps(self.search.lower(), ensure_ascii=False)[1:-1]
        if wanted.isascii():
            return wanted.encode() in stored.lower()
        return wanted in stored.decode(errors="replace").lower()

    def matches(self, text: str) -> bool:
        return not self.search or self.search.lower() in uncoloured(text).lower()


@dataclass
class Lines:
    # {"id", "time", "rank", "text"}, and "phase" in set-up.
    lines: list[Record] = field(default_factory=list)
    # Where to go on from, or None at that end of the log.
    rest: Place | None = None


def end_of(log: Path) -> Place:
    return Place(size_of(log))


def after(log: Path, start: Place, wanted: Filter, limit: int) -> Lines:
    """From `start` on."""
    found, offset, characters = Lines(), start.offset, 0
    while block := _block(log, offset, offset + _BLOCK_BYTES):
        if offset - start.offset >= SCAN_BYTES:
            return Lines(found.lines, Place(offset))
        for place, line in _lines(block, offset, wanted):
            if place >= start:
                if len(found.lines) >= limit or characters >= MAX_CHARACTERS:
                    return Lines(found.lines, place)
                found.lines.append(line)
                characters += len(line["text"])
        offset += len(block)
    return found


def before(log: Path, end: Place, wanted: Filter, limit: int) -> Lines:
    """The last lines before `end`, in order."""
    lines: list[Record] = []
    stop, earliest, characters = end.offset + (end.line > 0), end, 0
    while stop > 0:
        if end.offset - stop >= SCAN_BYTES:
            return Lines(lines[::-1], Place(stop))
        start = _start_before(log, stop)
        for place, line in _lines(_block(log, start, stop), start, wanted, backwards=True):
            if place < end:
                if len(lines) >= limit or characters >= MAX_CHARACTERS:
                    return Lines(lines[::-1], earliest)
                lines.append(line)
                earliest, characters = place, characters + len(line["text"])
        stop = start
    return Lines(lines[::-1])


def at_time(log: Path, time: float) -> Place:
    """The first line that was printed at that time or later. Ranks interleave, so it is near, not exact."""
    low, high = 0, end_of(log).offset
    while low < high:
        middle = (low + high) // 2
        start = record_start(log, middle)
        records, end = read_records(log, start, 1) if start is not None else ([], high)
        if records and records[0]["time"] < time:
            low = end
        else:
            high = middle
    return Place(low)


def _start_before(log: Path, stop: int) -> int:
    reach = _BLOCK_BYTES
    while (start := record_start(log, max(0, stop - reach))) is None or start >= stop:
        reach *= 2
    return start


def _block(log: Path, start: int, stop: int) -> bytes:
    """The whole records that begin from `start` and before `stop`."""
    try:
        with log.open("rb") as file:
            file.seek(start)
            data = file.read(stop - start)
            data += b"" if data.endswith(b"\n") else file.readline()
    except FileNotFoundError:
        return b""
    return data[: data.rfind(b"\n") + 1]


def _lines(
    block: bytes, offset: int, wanted: Filter, backwards: bool = False
) -> Iterator[tuple[Place, Record]]:
    if not wanted.may_match(block):
        return
    records = []
    for stored in block.split(b"\n")[:-1]:
        records.append((offset, stored))
        offset += len(stored) + 1
    order = slice(None, None, -1 if backwards else 1)
    for start, stored in records[order]:
        with suppress(ValueError):  # a power cut can leave a stretch of zeros
            record = json.loads(stored) if wanted.may_match(stored) else None
            if isinstance(record, dict) and wanted.rank in (None, record["rank"]):
                for index, text in list(enumerate(record["text"].split("\n")[:-1]))[order]:
                    if wanted.matches(text):
                        yield Place(start, index), record | {"id": str(Place(start, index)), "text": text}
