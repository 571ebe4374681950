"""Read a replica's log by cursor. History, live push and `logs --follow` all come through here."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from jobs.telemetry.records import Record, read_records, record_start, size_of
from training.supervisor.masking import COLOUR
from training.supervisor.spool import Spool

PAGE_BYTES = 1 << 18


@dataclass(frozen=True)
class Page:
    # {"offset", "time", "rank", "text"}, and "phase" in set-up. A text is lines, each ending in a newline.
    settled: list[Record]
    cursor: int
    # The lines after the last settled one that may still be redrawn, such as progress bars.
    live: list[Record]
    at_end: bool


def read_page(spool: Spool, cursor: int) -> Page:
    # The screen is read first: a line that settles meanwhile is then in the log, and is never missed.
    screen = _screen(spool)
    settled, end = read_records(spool.log, cursor, PAGE_BYTES)
    at_end = read_records(spool.log, end, 1)[1] == end  # by offset, since the next record may be damaged
    live = screen["lines"] if screen["offset"] == end else []
    return Page(
        settled, end, [line | {"text": line["text"].removesuffix("\n") + "\n"} for line in live], at_end
    )


def is_cursor(spool: Spool, cursor: int) -> bool:
    return record_start(spool.log, cursor) == cursor


def tail_cursor(spool: Spool) -> int:
    """Where the last page or so begins."""
    return record_start(spool.log, max(0, size_of(spool.log) - PAGE_BYTES)) or 0


def plain_text(records: list[Record], rank: int | None = None) -> str:
    return uncoloured("".join(_labelled(record) for record in records if rank in (None, record["rank"])))


def uncoloured(text: str) -> str:
    return COLOUR.sub("", text)


def whole_text(spool: Spool, rank: int | None = None) -> Iterator[str]:
    """All that a terminal would show now. It ends even if the job prints faster than it is read."""
    cursor, stop_after = 0, size_of(spool.log) + PAGE_BYTES
    while True:
        page = read_page(spool, cursor)
        yield plain_text(page.settled + page.live, rank)
        if page.at_end or page.live or page.cursor > stop_after:
            return
        cursor = page.cursor


def _labelled(record: Record) -> str:
    """Each line of set-up names its phase, since a reader may begin at any of them."""
    if "phase" not in record:
        return record["text"]
    return "".join(f"[{record['phase']}] {line}\n" for line in record["text"].split("\n")[:-1])


def _screen(spool: Spool) -> Record:
    try:
        return json.loads(spool.screen.read_bytes())
    except (FileNotFoundError, ValueError):
        return {"offset": 0, "lines": []}
