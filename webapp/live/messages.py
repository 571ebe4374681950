"""A job's news as the messages of its socket."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from jobs.telemetry import news
from jobs.telemetry.history import Reading
from webapp.api.series_json import hardware_json, metric_json

Message = dict[str, Any]
encode = json.JSONEncoder(allow_nan=False, separators=(",", ":"), check_circular=False).encode


def of_news(found: news.News) -> list[tuple[int, str]]:
    """Each with the batch that a client has reached once it has that message."""
    messages = list(_of_news(found))
    # Only the last may claim the last batch, or a reconnection between them would skip the others.
    return [
        (found.last if index == len(messages) else batch, to_json(message).decode())
        for index, (batch, message) in enumerate(messages, 1)
    ]


def of_series(readings: list[Reading]) -> Message:
    return {
        "type": "series",
        "metrics": [metric_json(reading) for reading in readings if not reading.series.device],
        "telemetry": [hardware_json(reading) for reading in readings if reading.series.device],
    }


def with_cursor(text: str, cursor: str) -> str:
    """A message is encoded once for all of a job's sockets, and each adds its own cursor."""
    return f'{text[:-1]},"cursor":"{cursor}"}}'


def _of_news(found: news.News) -> Iterator[tuple[int, Message]]:
    if found.changed:
        yield found.after, {"type": "changed", "what": found.changed}
    if found.progress:
        yield found.after, {"type": "progress", **found.progress}
    for page, batch in news.in_pages(found.readings):
        yield batch, of_series(page)
