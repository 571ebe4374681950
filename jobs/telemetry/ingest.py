"""Move replicas' events from their spools into the database, each exactly once.

Many replicas share a transaction and its queries, since a commit costs more than a job's few points.
"""

import logging
from array import array
from binascii import a2b_base64
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import F

from jobs import hints
from jobs.runs.models import Job, Replica
from jobs.telemetry import columns, happenings, news, store, tables
from jobs.telemetry.columns import Points
from jobs.telemetry.history import Reading
from jobs.telemetry.models import Feed, Series
from jobs.telemetry.records import Record, read_records
from jobs.telemetry.roster import Key, Roster
from training.supervisor import holes

logger = logging.getLogger(__name__)

# In one transaction, which keeps every other writer waiting.
READ_BYTES = 2 << 20
_LEAST_SHARE_BYTES = 1 << 15
# A backlog is read in parts, so that the scheduler gets its turn.
READS_PER_TURN = 8


def read_new_events(replicas: Sequence[Replica]) -> set[int]:
    """Returns the ids of those whose spools have been read to their end."""
    caught_up: set[int] = set()
    try:
        for _ in range(READS_PER_TURN):
            if behind := [replica for replica in replicas if replica.pk not in caught_up]:
                caught_up |= _read(behind, max(_LEAST_SHARE_BYTES, READ_BYTES // len(behind)))
    except Exception:  # one job's trouble must not stall the others; the next pass tries again
        if len(replicas) > 1:
            return {found for replica in replicas for found in read_new_events([replica])}
        logger.exception("Could not read the events of %s", replicas[0])
    return caught_up


class _Intake:
    """What one replica has added to its spool."""

    def __init__(self, replica: Replica, feed: Feed, latest_batch: int) -> None:
        self.replica, self.feed, self.after = replica, feed, latest_batch
        self._place = (replica.attempt.job_id, replica.attempt.number, replica.index)
        # Steps, times and values.
        self._columns: dict[Key, tuple[array[Any], ...]] = defaultdict(
            lambda: (array("q"), array("d"), array("d"))
        )
        self.marked: set[str] = set()

    def take(self, record: Record) -> None:
        match record["type"]:
            case "columns":
                for source, run, name, text in record["series"]:
                    data = a2b_base64(text)
                    size = len(data) // 3
                    for index, column in enumerate(self._columns[Key(*self._place, "", name, source, run)]):
                        column.frombytes(data[index * size : (index + 1) * size])
            case "points":
                for name, value in record["values"].items():
                    self._add("", name, record["source"], record["step"], record["time"], value)
            case "sample":
                step = round(record["time"] * 1000)
                for device, readings in record["devices"].items():
                    for name, value in readings.items():
                        # NaN stands for "unavailable", which the API gives as null.
                        self._add(
                            device,
                            name,
                            "supervisor",
                            step,
                            record["time"],
                            np.nan if value is None else value,
                        )
            case _:
                if mark := happenings.store(self.replica, self.feed, record):
                    self.marked.add(mark)

    def points(self) -> dict[Key, Points]:
        """Cut into batches. Moves the feed to the last of them."""
        steps, times, values = (
            b"".join([each[index] for each in self._columns.values()]) for index in range(3)
        )
        points = np.empty(len(steps) // 8, columns.POINT)
        points["step"], points["value"] = np.frombuffer(steps, "<i8"), np.frombuffer(values, "<f8")
        points["time"] = np.rint(np.frombuffer(times, "<f8") * 1000)
        batches = max(1, -(-len(points) // news.BATCH_POINTS))
        self.feed.batch = points["batch"] = self.after + batches
        by_key, start = {}, 0
        for key, (own, _, _) in self._columns.items():
            by_key[key] = part = points[start : start + len(own)]
            if batches > 1:
                # Each series is spread over all batches, beginning at a place of its own.
                spread = (np.arange(len(own)) + len(by_key) % batches / batches) * batches // len(own)
                part["batch"] = self.after + 1 + spread
            start += len(own)
        return by_key

    def _add(self, device: str, name: str, source: str, step: int, time: float, value: float) -> None:
        steps, times, values = self._columns[Key(*self._place, device, name, source, "")]
        steps.append(step)
        times.append(time)
        values.append(value)


@transaction.atomic
def _read(replicas: Sequence[Replica], budget: int) -> set[int]:
    """Each has a budget of its own, so that one job's backlog holds up no other."""
    job_ids = {replica.attempt.job_id for replica in replicas}
    list(Job.objects.select_for_update().filter(pk__in=job_ids).values_list("pk"))
    stored = Feed.objects.filter(replica__attempt__job__in=job_ids).annotate(job=F("replica__attempt__job"))
    feeds = {feed.replica_id: feed for feed in stored}
    latest: dict[int, int] = defaultdict(int)
    for each in feeds.values():
        latest[each.job] = max(latest[each.job], each.batch)

    caught_up, intakes = set(), {}
    for replica in replicas:
        feed = feeds.get(replica.pk) or Feed.objects.create(replica=replica)
        records, end = read_records(replica.spool.events, feed.offset, budget)
        if end - feed.offset < budget:
            caught_up.add(replica.pk)
        if end == feed.offset:
            continue
        intake = _Intake(replica, feed, latest[replica.attempt.job_id])
        for record in records:
            intake.take(record)
        intakes[intake] = intake.points()
        transaction.on_commit(partial(_release, replica, feed.offset, end), robust=True)
        feed.offset, latest[replica.attempt.job_id] = end, feed.batch
    if intakes:
        _store(intakes)
    return caught_up


def _store(intakes: dict[_Intake, dict[Key, Points]]) -> None:
    rosters: dict[int, Roster] = {}
    additions: dict[Series, Points] = {}
    for intake, points in intakes.items():
        job = intake.replica.job
        roster = rosters[job.pk] = rosters.get(job.pk) or Roster.of(job, intake.after)
        if roster.enlist(points):
            intake.marked.add("curves")
        roster.keep_for(intake.feed.batch)
        additions |= {roster.series[key]: own for key, own in points.items()}
    added = store.append(additions)
    for intake, points in intakes.items():
        feed, job_id = intake.feed, intake.replica.attempt.job_id
        if intake.marked:
            feed.marks |= dict.fromkeys(intake.marked, feed.batch)
            feed.save(update_fields=["marks", "progress"])
        shown = [
            series for key in points if (series := rosters[job_id].series[key]).device or series.shown_as
        ]
        readings = [Reading(series, added[series], series.count) for series in shown if series in added]
        hints.announce(
            hints.news_arrived, job_id, news=news.of_feeds([feed], intake.after, feed.batch, readings)
        )
    tables.update(Feed, ("offset", "batch"), [intake.feed for intake in intakes])


def _release(replica: Replica, before: int, after: int) -> None:
    if before // holes.STRETCH_BYTES != after // holes.STRETCH_BYTES:
        with suppress(OSError), replica.spool.events.open("rb") as file:
            holes.release(file.fileno(), before, after)
