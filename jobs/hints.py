"""Messages that make things prompt. The database is the record, so losing one costs only delay."""

import logging
import time

from celery import current_app
from django.conf import settings
from django.db import transaction
from django.dispatch import Signal
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)

SCHEDULE = "jobs.schedule"
LAUNCH = "jobs.launch"
STOP = "jobs.stop"
CLEAN_UP = "jobs.clean_up"
PURGE = "jobs.purge"
TRANSFER = "jobs.transfer"
EXPIRE_RESULTS = "jobs.expire_results"
MEASURE_STORAGE = "jobs.measure_storage"
NOTIFY = "jobs.notify"
ADVANCE_PIPELINES = "jobs.advance_pipelines"

# Each carries `job_id`.
state_changed = Signal()
output_arrived = Signal()
# Also carries `news`, the `telemetry.news.News` that was just stored.
news_arrived = Signal()
# Repeated for as long as someone follows the job live, and good for so many seconds.
watched = Signal()
WATCHED_SECONDS = 12.0
# Sent in each of the scheduler's passes, for the layers above it.
reconciling = Signal()
# These are sent inside the transaction, so that a higher layer can refuse by raising.
deleting_results = Signal()  # carries `job_id`
killed_between_attempts = Signal()  # carries `job`
submitting = Signal()  # carries `team` and `spec`


def send_task(name: str, *ids: int, queue: str | None = None) -> None:
    transaction.on_commit(lambda: _broker.send(name, ids, queue), robust=True)


def send_to_node(queue: str, built_in: bool, name: str, *ids: int) -> None:
    """Without Redis there is one queue, and a joined node learns all it needs from its next heartbeat."""
    if settings.RUNYARD_REDIS_URL:
        send_task(name, *ids, queue=queue)
    elif built_in:
        send_task(name, *ids)


class _Broker:
    """One that is down is left alone for a while, so that no request waits for it twice."""

    _REST_SECONDS = 2.0
    _resting_until = 0.0

    def send(self, name: str, ids: tuple[int, ...], queue: str | None) -> None:
        if time.monotonic() < self._resting_until:
            return
        try:
            current_app.send_task(name, args=ids, ignore_result=True, **({"queue": queue} if queue else {}))
        except OperationalError as error:
            self._resting_until = time.monotonic() + self._REST_SECONDS
            logger.warning("Redis does not answer, so jobs move at the scheduler's pace: %s", error)


_broker = _Broker()


def announce(signal: Signal, job_id: int, **more: object) -> None:
    transaction.on_commit(lambda: signal.send(None, job_id=job_id, **more), robust=True)


class WatchedJobs:
    """The ids that `watched` has lately named. Connect `note` to it; any thread may call."""

    def __init__(self) -> None:
        self._until: dict[int, float] = {}

    def __contains__(self, job_id: int) -> bool:
        return self._until.get(job_id, 0) > time.monotonic()

    def note(self, job_id: int, **_: object) -> None:
        self._until[job_id] = time.monotonic() + WATCHED_SECONDS

    def forget_old(self) -> None:
        for job_id in self._until.copy():
            if job_id not in self:
                self._until.pop(job_id, None)
