"""Read a growing file of JSON lines by byte offset."""

import json
import logging
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)

Record = dict[str, Any]


def read_records(path: Path, offset: int, budget: int) -> tuple[list[Record], int]:
    """The whole records from `offset` on, about `budget` bytes of them, and the offset after them.

    Each gets its own as "offset".
    """
    try:
        with path.open("rb") as file:
            file.seek(offset)
            lines = file.readlines(budget)
    except FileNotFoundError:
        return [], offset
    records = []
    for line in lines:
        if not line.endswith(b"\n"):
            break  # it was still being written, and its rest may have been read as the next line
        try:
            records.append(json.loads(line) | {"offset": offset})
        except (ValueError, TypeError):  # a power cut can leave a stretch of zeros
            logger.warning("Skipped a damaged record in %s", path)
        offset += len(line)
    return records, offset


def record_start(path: Path, offset: int) -> int | None:
    """The first offset at or after the given one where a record starts; None beyond the file's end."""
    if offset == 0:
        return 0
    try:
        with path.open("rb") as file:
            file.seek(offset - 1)
            return file.tell() if file.readline().endswith(b"\n") else None
    except FileNotFoundError:
        return None


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
