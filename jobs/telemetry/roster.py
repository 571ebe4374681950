"""A running job's series rows, kept between batches: loading them takes longer than storing their points."""

import time
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from django.db import transaction

from jobs.runs.models import Job
from jobs.telemetry import curves
from jobs.telemetry.models import Series

_KEEP_SECONDS = 60


class Key(NamedTuple):
    job_id: int
    attempt: int
    replica: int
    device: str
    name: str
    source: str
    run: str


class Roster:
    def __init__(self, job: Job) -> None:
        self._job = job
        stored = Series.objects.filter(job=job).order_by()
        self.series = {Key(*(getattr(each, field) for field in Key._fields)): each for each in stored}

    @classmethod
    def of(cls, job: Job, batch: int) -> "Roster":
        """As they are after that batch. Call with the job locked.

        A kept one serves only if nobody has stored a batch since. It is taken out, so a rollback discards it.
        """
        kept_for, _, roster = _kept.pop((job.pk, job.created_at), (None, 0, None))
        return roster if roster and kept_for == batch else cls(job)

    def keep_for(self, batch: int) -> None:
        def keep() -> None:
            now = time.monotonic()
            _kept[self._job.pk, self._job.created_at] = (batch, now + _KEEP_SECONDS, self)
            for job in [job for job, (_, until, _) in _kept.copy().items() if until < now]:
                _kept.pop(job, None)

        transaction.on_commit(keep)

    def enlist(self, keys: Iterable[Key]) -> bool:
        """Make those that are new. Says whether one that was shown has changed its name or given way.

        The supervisor has already checked the names, and limited their number.
        """
        new = {key: Series(**key._asdict()) for key in keys if key not in self.series}
        Series.objects.bulk_create(new.values())
        self.series |= new
        changes: dict[int, tuple[str, str]] = {}
        for attempt in {key.attempt for key in new if not key.device}:
            changes |= curves.rename(self._job.pk, attempt)
        for series in self.series.values() if changes else ():
            if series.pk in changes:
                series.shown_as = changes[series.pk][1]
        return any(old for old, _ in changes.values())


_kept: dict[tuple[int, datetime], tuple[int, float, Roster]] = {}
