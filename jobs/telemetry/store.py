"""Append to series and read them back.

New points are stored as a small chunk, so a write costs the same however long the series is. The small
chunks at the end are merged as they pile up, and sealed with a summary once they fill a chunk.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from django.db.models import BinaryField, Max, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from jobs.runs.models import Job
from jobs.telemetry import columns
from jobs.telemetry.columns import Points
from jobs.telemetry.models import Chunk, Feed, Series

CHUNK_POINTS = 4096
SUMMARY_POINTS = 64
MAX_OPEN_CHUNKS = 32
DEFAULT_POINTS = 2000
# A page holds up to two batches, which keeps it under the 1 MiB that websocket clients commonly allow.
BATCH_POINTS = 2500


@dataclass(frozen=True)
class Reading:
    series: Series
    points: Points
    count: int  # of the series up to the last of these points, before any thinning


def append(additions: Mapping[Series, Points]) -> None:
    """Call in a transaction."""
    chunks = []
    for series, points in additions.items():
        start = series.count
        series.count += len(points)
        series.last_batch = int(points["batch"][-1])
        series.open_chunks += 1
        if series.open_chunks > MAX_OPEN_CHUNKS or series.count - series.sealed_count >= CHUNK_POINTS:
            start = series.sealed_count
            tail = series.chunks.filter(start__gte=start).order_by("start")
            points = np.concatenate([columns.join(tail.values_list("data", flat=True)), points])
            tail.delete()
            series.sealed_count = series.count - series.count % CHUNK_POINTS
            series.open_chunks = int(series.count > series.sealed_count)
        for offset in range(0, len(points), CHUNK_POINTS):
            chunks.append(_chunk(series, start + offset, points[offset : offset + CHUNK_POINTS]))
    # An upsert, because `bulk_update` builds a CASE for each field and is several times slower.
    counters = ["count", "last_batch", "open_chunks", "sealed_count"]
    Series.objects.bulk_create(
        list(additions), update_conflicts=True, unique_fields=["id"], update_fields=counters
    )
    Chunk.objects.bulk_create(chunks)


def latest_batch(job_id: int) -> int:
    return Feed.objects.filter(replica__attempt__job=job_id).aggregate(last=Max("batch"))["last"] or 0


def history(series: Series, most: int = DEFAULT_POINTS) -> Reading:
    """The series as it was when its row was read, thinned to at most `most` points."""
    # Summaries serve once each of their stretches is finer than one of the answer's.
    coarse = series.count / most >= 2 * CHUNK_POINTS / SUMMARY_POINTS
    blob = Coalesce("summary", "data", output_field=BinaryField()) if coarse else "data"
    chunks = series.chunks.filter(start__lt=series.count).order_by("start")
    points = columns.join(chunks.values_list(blob, flat=True))
    return Reading(series, columns.thin(points[points["batch"] <= series.last_batch], most), series.count)


def last_values(job: Job) -> dict[str, float]:
    """The newest value of each metric, by name."""
    tail = Chunk.objects.filter(series=OuterRef("pk")).order_by("-start").values("data")[:1]
    rows = job.series.metrics().annotate(tail=Subquery(tail)).values_list("name", "tail")
    return {
        name: float(columns.decode(blob)["value"][-1]) for name, blob in sorted(dict(rows).items()) if blob
    }


def since(job: Job, batch: int, budget: int = 20_000) -> tuple[list[Reading], int]:
    """Every point of the batches after `batch`, up to about `budget` points, and the last batch read."""
    last = latest_batch(job.pk)
    if last <= batch:
        return [], batch
    changed = {series.pk: series for series in job.series.filter(last_batch__gt=batch)}
    newer = Chunk.objects.filter(series__in=list(changed), last_batch__gt=batch)
    last = min(last, _batch_within(newer, budget) or last)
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
    return readings, last


def in_pages(readings: list[Reading]) -> Iterator[tuple[list[Reading], int]]:
    """Cut what `since` gave at the ends of batches. Each page comes with its last batch."""
    if not readings:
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


def _batch_within(chunks: QuerySet[Chunk], budget: int) -> int | None:
    for last_batch, count in chunks.order_by("last_batch").values_list("last_batch", "count")[:budget]:
        budget -= count
        if budget <= 0:
            return last_batch
    return None


def _chunk(series: Series, start: int, points: Points) -> Chunk:
    sealed = len(points) == CHUNK_POINTS
    return Chunk(
        series=series,
        start=start,
        count=len(points),
        first_batch=int(points["batch"][0]),
        last_batch=int(points["batch"][-1]),
        min_step=int(points["step"].min()),
        max_step=int(points["step"].max()),
        summary=columns.encode(columns.thin(points, SUMMARY_POINTS)) if sealed else None,
        data=columns.encode(points),
    )
