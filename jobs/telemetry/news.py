"""What a job has added since a batch. Batches are numbered through the whole job, so one is a cursor."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from django.db.models import Q, QuerySet

from jobs.telemetry import columns
from jobs.telemetry.history import Reading
from jobs.telemetry.models import Chunk, Feed, Series

# A page holds up to two batches, which keeps it under the 1 MiB that websocket clients commonly allow.
BATCH_POINTS = 2500


@dataclass(frozen=True)
class News:
    after: int
    last: int
    # A reading's count is that of its series up to the last of its points.
    readings: list[Reading] = field(default_factory=list)
    # Those of "curves", "texts" and "checkpoints" that a reader has to fetch again.
    changed: list[str] = field(default_factory=list)
    progress: dict[str, Any] | None = None
    more: bool = False


def latest_batch(job_id: int) -> int:
    return max((feed.batch for feed in _feeds(job_id)), default=0)


def progress_of(job_ids: Iterable[int]) -> dict[int, dict[str, Any]]:
    feeds = Feed.objects.filter(replica__attempt__job__in=job_ids).order_by("batch")
    return {job: found for job, found in feeds.values_list("replica__attempt__job", "progress") if found}


def of_feeds(
    feeds: Iterable[Feed], after: int, last: int, readings: list[Reading], more: bool = False
) -> News:
    marks = {what: feed for feed in feeds for what, batch in feed.marks.items() if after < batch <= last}
    progress = marks.pop("progress").progress if "progress" in marks else None
    return News(after, last, readings, sorted(marks), progress, more)


def since(job_id: int, batch: int, budget: int = 20_000, may_skip: bool = False) -> News:
    """Every point of the batches after `batch`, up to about `budget` points.

    With `may_skip`, more than that is not read at all, and the curves count as changed.
    """
    feeds = _feeds(job_id)
    latest = max((feed.batch for feed in feeds), default=0)
    if latest <= batch:
        return News(batch, batch)
    shown = Series.objects.filter(~Q(device="", shown_as=""), job=job_id, last_batch__gt=batch)
    changed = {series.pk: series for series in shown}
    newer = Chunk.objects.filter(series__in=list(changed), last_batch__gt=batch)
    last = min(latest, _batch_within(newer, budget) or latest)
    if last < latest and may_skip:
        return skipping(job_id, batch)
    # One query, so that a merge cannot fall between two reads.
    rows = newer.filter(first_batch__lte=last).order_by("start").values_list("series", "start", "data")
    starts: dict[int, int] = {}
    blobs = defaultdict(list)
    for series_id, start, data in rows:
        starts.setdefault(series_id, start)
        blobs[series_id].append(data)
    readings = []
    for series_id in sorted(blobs):
        points = columns.join(blobs[series_id])
        points = points[points["batch"] <= last]
        if (fresh := points[points["batch"] > batch]).size:
            readings.append(Reading(changed[series_id], fresh, starts[series_id] + len(points)))
    return of_feeds(feeds, batch, last, readings, more=last < latest)


def skipping(job_id: int, batch: int) -> News:
    feeds = _feeds(job_id)
    passed = of_feeds(feeds, batch, max((feed.batch for feed in feeds), default=0), [])
    return News(batch, passed.last, [], sorted({"curves", *passed.changed}), passed.progress)


def in_pages(readings: list[Reading]) -> Iterator[tuple[list[Reading], int]]:
    """Cut readings at the ends of batches. Each page comes with its last batch."""
    if not readings:
        return
    if sum(len(reading.points) for reading in readings) <= BATCH_POINTS:
        yield readings, max(int(reading.points["batch"][-1]) for reading in readings)
        return
    batches = np.sort(np.concatenate([reading.points["batch"] for reading in readings]))
    done = -1
    for last in np.unique([*batches[BATCH_POINTS::BATCH_POINTS], batches[-1]]).tolist():
        page = []
        for reading in readings:
            start, end = reading.points["batch"].searchsorted([done, last], side="right").tolist()
            if end > start:
                count = reading.count - len(reading.points) + end
                page.append(Reading(reading.series, reading.points[start:end], count))
        yield page, last
        done = last


def _feeds(job_id: int) -> list[Feed]:
    return list(Feed.objects.filter(replica__attempt__job=job_id).order_by("batch"))


def _batch_within(chunks: QuerySet[Chunk], budget: int) -> int | None:
    for last_batch, count in chunks.order_by("last_batch").values_list("last_batch", "count")[:budget]:
        budget -= count
        if budget <= 0:
            return last_batch
    return None
