"""Append to series.

New points are stored as a small chunk, so a write costs the same however long the series is. The small
chunks at the end are merged as they pile up, and sealed with a summary once they fill a chunk.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from django.db import transaction
from numpy.typing import NDArray

from jobs.runs.models import Replica
from jobs.telemetry import columns, sketches, tables
from jobs.telemetry.columns import Points
from jobs.telemetry.models import Chunk, Series, Summary
from jobs.telemetry.sketches import CHUNK_POINTS, LEVELS, Block

MAX_OPEN_CHUNKS = 40
MAX_RESTARTS = 100
_COMPACTED_AT_ONCE = 100
# For a live job's handful of points, a call into numpy costs more than the work.
_FEW_POINTS = 32
_CHUNK_FIELDS = ("series_id", "start", "count", "first_batch", "last_batch", "data")
_COUNTERS = ("count", "last_batch", "open_chunks", "sealed_count")
_LATEST = ("last_step", "last_time", "last_value", "low", "high")


def append(additions: Mapping[Series, Points]) -> dict[Series, Points]:
    """Call in a transaction. Returns what was added: a point that repeats the one before it is not."""
    added, chunks = {}, []
    for series, given in additions.items():
        if len(points := _without_repeats(series, given)):
            added[series] = points
            _note_latest(series, points)
            chunks += _extend(series, points)
    tables.insert(Chunk, _CHUNK_FIELDS, chunks)
    tables.update(Series, _COUNTERS + _LATEST, list(added))
    return added


def compact(replica: Replica) -> None:
    """Merge the small chunks that an ended replica has left."""
    own = replica.job.series.filter(attempt=replica.attempt.number, replica=replica.index, open_chunks__gt=1)
    while True:
        with transaction.atomic():
            if not (some := list(own[:_COMPACTED_AT_ONCE])):
                return
            chunks = [row for series in some for row in _merge(series, np.empty(0, columns.POINT))]
            tables.insert(Chunk, _CHUNK_FIELDS, chunks)
            tables.update(Series, _COUNTERS, some)


def _without_repeats(series: Series, points: Points) -> Points:
    """Also notes where the run went back."""
    steps = points["step"]
    if (not series.count or steps[0] > series.last_step) and _rise(steps):
        return points
    values = points["value"]
    steps_before = np.concatenate([[series.last_step], steps[:-1]])
    values_before = np.concatenate([[series.last], values[:-1]])
    same_value = (values == values_before) | (np.isnan(values) & np.isnan(values_before))
    fresh, replaces = (steps != steps_before) | ~same_value, steps <= steps_before
    if not series.count:
        fresh[0], replaces[0] = True, False
    went_back = steps[replaces & (steps < steps_before)][:MAX_RESTARTS].tolist()
    restarts = [] if series.device else sorted({*series.restarts, *went_back})[:MAX_RESTARTS]
    if (fresh & replaces).any() and (not series.rewound or restarts != series.restarts):
        series.rewound, series.restarts = True, restarts
        series.save(update_fields=["rewound", "restarts"])
    return points[fresh]


def _rise(steps: NDArray[Any]) -> bool:
    if len(steps) > _FEW_POINTS:
        return bool((steps[1:] > steps[:-1]).all())
    return all(before < after for before, after in pairwise(steps.tolist()))


def _finite_extremes(values: NDArray[Any]) -> list[float]:
    """Among these, if it has any."""
    if len(values) <= _FEW_POINTS:
        return list(filter(math.isfinite, values.tolist()))
    finite = values[np.isfinite(values)]
    return [float(finite.min()), float(finite.max())] if len(finite) else []


def _note_latest(series: Series, points: Points) -> None:
    series.last_step, series.last_time, series.last_batch, value = points[-1].item()
    series.last_value = None if math.isnan(value) else value
    if finite := _finite_extremes(points["value"]):
        low, high = min(finite), max(finite)
        series.low = low if series.low is None else min(series.low, low)
        series.high = high if series.high is None else max(series.high, high)


def _extend(series: Series, points: Points) -> list[tuple[Any, ...]]:
    # The limit varies, or series that are logged together would all be merged in the same pass.
    is_crowded = series.open_chunks >= MAX_OPEN_CHUNKS - series.pk % (MAX_OPEN_CHUNKS // 2)
    if is_crowded or series.count + len(points) - series.sealed_count >= CHUNK_POINTS:
        return _merge(series, points)
    series.count += len(points)
    series.open_chunks += 1
    return [_chunk(series, series.count - len(points), points)]


def _merge(series: Series, added: Points) -> list[tuple[Any, ...]]:
    start = series.sealed_count
    points = columns.concatenate([columns.join(tables.chunks(series.pk, start, series.count)), added])
    tables.delete_chunks(series.pk, start)
    series.count += len(added)
    series.sealed_count = series.count - series.count % CHUNK_POINTS
    series.open_chunks = int(series.count > series.sealed_count)
    chunks = []
    for offset in range(0, len(points), CHUNK_POINTS):
        part = points[offset : offset + CHUNK_POINTS]
        chunks.append(_chunk(series, start + offset, part))
        if len(part) == CHUNK_POINTS:
            _keep(series, sketches.summarise(start + offset, part))
    return chunks


def _keep(series: Series, block: Block) -> None:
    tables.insert(Summary, ("series_id", *Block._fields), [(series.pk, *block)])
    if block.level + 1 < len(LEVELS) and block.end % (span := LEVELS[block.level + 1][0]) == 0:
        siblings = tables.blocks(series.pk, block.level, block.end - span, block.end)
        if parent := sketches.combine(siblings):
            _keep(series, parent)


def _chunk(series: Series, start: int, points: Points) -> tuple[Any, ...]:
    batches = points["batch"]
    return series.pk, start, len(points), int(batches[0]), int(batches[-1]), columns.encode(points)
