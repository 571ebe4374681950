"""What each rank printed last. A log of any size costs about the same."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jobs.telemetry.log_lines import Place
from jobs.telemetry.logs import uncoloured

_TAIL_BYTES = 1 << 19
_MAX_RECORD_BYTES = 64 << 20
_LINES_KEPT, _MAX_LINE_LENGTH = 400, 2000
# What fanout, torchrun's --tee and torch itself put before a line.
_PREFIX = re.compile(r"(?:\[replica (\d+)(?:, rank (\d+))?\] )?(?:\[default\d+\]:)?(?:\[rank(\d+)\]: ?)?")


class Source(NamedTuple):
    replica: int
    rank: int | None


class Line(NamedTuple):
    replica: int  # whose log it is in
    id: str
    time: float
    text: str


Endings = dict[Source, deque[Line]]


def new() -> Endings:
    return defaultdict(lambda: deque(maxlen=_LINES_KEPT))


def read_tail(endings: Endings, log: Path, replica: int) -> None:
    with suppress(FileNotFoundError):
        size = log.stat().st_size
        for source, line in _lines(log, replica, max(0, size - _TAIL_BYTES), size):
            endings[source].append(line)


def read_back(endings: Endings, log: Path, source: Source, end: int) -> None:
    """The last words of a rank with a pipe of its own, which others have since drowned out."""
    with suppress(FileNotFoundError):
        end = min(end, log.stat().st_size)
        lines = _lines(log, source.replica, max(0, end - _TAIL_BYTES), end)
        endings[source].extend(line for own, line in lines if own == source)


def _lines(log: Path, replica: int, start: int, end: int) -> Iterator[tuple[Source, Line]]:
    """Of the records that lie between the two, even in part."""
    with log.open("rb") as file:
        file.seek(max(0, start - _TAIL_BYTES))
        offset = file.seek(max(0, start - _TAIL_BYTES) + file.read(min(start, _TAIL_BYTES)).rfind(b"\n") + 1)
        while offset <= end and (stored := file.readline(_MAX_RECORD_BYTES)):
            with suppress(ValueError, TypeError, KeyError):
                record = json.loads(stored)
                texts = [] if record.get("phase") else uncoloured(record["text"]).split("\n")[:-1]
                for index, text in list(enumerate(texts))[-_LINES_KEPT:]:
                    source, rest = _labelled(Source(replica, record["rank"]), text[:_MAX_LINE_LENGTH])
                    yield source, Line(replica, str(Place(offset, index)), record["time"], rest)
            offset += len(stored)


def _labelled(source: Source, text: str) -> tuple[Source, str]:
    text = text.lstrip("\0\ufffd")  # torch's signal handlers print their strings' closing NUL
    if not text.startswith("[") or not (prefix := _PREFIX.match(text)):
        return source, text
    replica, rank = prefix[1], prefix[3] or prefix[2]
    own_rank = int(rank[:9]) if source.rank is None and rank else source.rank
    return Source(int(replica[:9]) if replica else source.replica, own_rank), text[prefix.end() :]
