"""Move a replica's events from its spool into the database, each exactly once."""

from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
from django.db import transaction

from jobs import hints
from jobs.runs import lifecycle
from jobs.runs.models import Checkpoint, Event, Replica, State
from jobs.telemetry import columns, store
from jobs.telemetry.models import Feed, Series
from jobs.telemetry.records import Record, read_records

READ_BYTES = 1 << 20
# A backlog is read in parts, so that other jobs get their turn.
READS_PER_TURN = 8

# device, name, source
SeriesKey = tuple[str, str, str]


def read_new_events(replica: Replica) -> bool:
    """Returns whether the spool has been read to its end."""
    for _ in range(READS_PER_TURN):
        feed, _ = Feed.objects.get_or_create(replica=replica)
        records, end = read_records(replica.spool.events, feed.offset, READ_BYTES)
        if end == feed.offset:
            return True
        _store(replica, feed, records, end)
    return False


@transaction.atomic
def _store(replica: Replica, feed: Feed, records: list[Record], end: int) -> None:
    job = lifecycle.locked(replica.attempt.job_id)
    first_batch, points = store.latest_batch(job.pk) + 1, 0
    batches = []
    for record in records:
        batches.append(first_batch + points // store.BATCH_POINTS)
        points += len(record.get("values", ()))
    last_batch = max(batches, default=first_batch)
    if not Feed.objects.filter(pk=feed.pk, offset=feed.offset).update(offset=end, batch=last_batch):
        return  # another reader stored these
    rows: dict[SeriesKey, list[tuple[int, int, int, float]]] = defaultdict(list)
    for record, batch in zip(records, batches, strict=True):
        milliseconds = round(record["time"] * 1000)
        match record["type"]:
            case "points":
                for name, value in record["values"].items():
                    rows["", name, record["source"]].append((record["step"], milliseconds, batch, value))
            case "sample":
                for device, readings in record["devices"].items():
                    for name, value in readings.items():
                        # NaN stands for "unavailable", which the API gives as null.
                        point = (0, milliseconds, batch, np.nan if value is None else value)
                        rows[device, name, "supervisor"].append(point)
            case "phase":
                lifecycle.enter_phase(job, record["name"])
            case "resolved":
                lifecycle.add_pins(job, record["values"])
            case "ports":
                Replica.objects.filter(pk=replica.pk).update(answering=record["answering"])
                hints.announce(hints.state_changed, job_id=job.pk)
            case "started":
                lifecycle.move(job, State.RUNNING, time=_time(record))
            case "checkpoint":
                _record_checkpoint(replica, record)
            case "link":
                job.links[_storable(record["name"])] = _storable(record["url"])
                job.save(update_fields=["links"])
                hints.announce(hints.state_changed, job_id=job.pk)
            case "notice":
                _notice(replica, record["text"])
    known = _series_for(replica, list(rows))
    store.append({known[key]: np.array(rows[key], columns.POINT) for key in rows})
    hints.announce(hints.output_arrived, job_id=job.pk)


def _series_for(replica: Replica, keys: list[SeriesKey]) -> dict[SeriesKey, Series]:
    """The supervisor has already checked the names, and limited their number."""
    place = {"job": replica.job, "attempt": replica.attempt.number, "replica": replica.index}
    stored = Series.objects.filter(**place, name__in={name for _, name, _ in keys})
    known = {(series.device, series.name, series.source): series for series in stored}
    for device, name, source in keys:
        if (device, name, source) not in known:
            known[device, name, source] = Series.objects.create(
                **place, device=device, name=name, source=source
            )
    return known


def _record_checkpoint(replica: Replica, record: Record) -> None:
    # A script that overwrites one file leaves one checkpoint, at its latest step.
    Checkpoint.objects.update_or_create(
        job=replica.job,
        path=_storable(record["path"]),
        defaults={"attempt": replica.attempt.number, "step": record["step"], "created_at": _time(record)},
    )
    hints.announce(hints.state_changed, job_id=replica.job.pk)


def _notice(replica: Replica, text: str) -> None:
    if Event.objects.get_or_create(job=replica.job, state="", message=_storable(text))[1]:
        hints.announce(hints.state_changed, job_id=replica.job.pk)


def _time(record: Record) -> datetime:
    return datetime.fromtimestamp(record["time"], UTC)


def _storable(text: str) -> str:
    """Text from a job may hold what no database takes."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")
