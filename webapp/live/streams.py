"""What a socket has yet to send."""

import re
from collections.abc import Iterator
from typing import Any, Protocol

from django.db.models import Max

from jobs import hints
from jobs.accounts.models import User
from jobs.runs.models import Event, Replica
from jobs.telemetry import logs, store
from jobs.telemetry.store import Reading
from runyard.errors import SpecError
from webapp.api.job_json import JobDetailSerializer
from webapp.api.series_json import hardware_json, metric_json
from webapp.lookups import visible_job

Message = dict[str, Any]


class Stream(Protocol):
    behind: bool  # there is more to read at once
    ended: bool

    def refresh(self, user: User) -> None:
        """Look at state and permission again. Raises Http404 once the user may not watch."""

    def read(self) -> Iterator[Message]: ...


class JobListStream:
    """Says only that some job has changed: capacity is shared, and the page fetches what it may show."""

    behind = ended = False

    def __init__(self) -> None:
        self.sent: int | None = -1
        self.newest: int | None = None

    def refresh(self, user: User) -> None:
        self.newest = Event.objects.aggregate(newest=Max("id"))["newest"]

    def read(self) -> Iterator[Message]:
        if self.sent != self.newest:
            self.sent = self.newest
            yield {"type": "changed"}


class JobStream:
    def __init__(self, user: User, job_id: int, cursor: str, origin: str) -> None:
        self.job_id, self.origin = job_id, origin
        self.behind = self.ended = False
        self.replica: Replica | None = None
        self.sent_state: Message | None = None
        self.sent_live: list[Message] = []
        self.refresh(user)
        self.recent = cursor == "recent"
        self.batch, self.offset = (0, 0) if cursor in ("0", "recent") else self._parse(cursor)
        # A client that reconnects may still show live lines, so its first page is always sent.
        self.resumed = cursor not in ("0", "recent")

    def refresh(self, user: User) -> None:
        self.job = visible_job(user, self.job_id)
        self.replica = self.job.replica()
        hints.announce(hints.watched, job_id=self.job_id)
        job = JobDetailSerializer(self.job, context={"origin": self.origin}).data
        self.state = {"type": "state", "job": job}

    def read(self) -> Iterator[Message]:
        self.behind = False
        if not self.job.has_ended:
            yield from self._read_state()
        if self.recent:
            yield from self._read_recent()
        yield from self._read_series()
        yield from self._read_logs()
        # The job was read before its output, so a final state is the last word.
        if self.job.has_ended and not self.behind:
            yield from self._read_state()
            self.ended = True

    def _parse(self, cursor: str) -> tuple[int, int]:
        if match := re.fullmatch(r"([0-9]{1,12})-([0-9]{1,12})", cursor):
            batch, offset = int(match[1]), int(match[2])
            in_log = logs.is_cursor(self.replica.spool, offset) if self.replica else offset == 0
            if in_log and batch <= store.latest_batch(self.job_id):
                return batch, offset
        raise SpecError({"cursor": "Give 0, recent, or the cursor of an earlier message."})

    def _stamped(self, message: Message) -> Message:
        return message | {"cursor": f"{self.batch}-{self.offset}"}

    def _read_state(self) -> Iterator[Message]:
        if self.state != self.sent_state:
            self.sent_state = self.state
            yield self.state

    def _read_recent(self) -> Iterator[Message]:
        """Start with each series thinned, and with the log's last page."""
        self.recent = False
        self.offset = logs.tail_cursor(self.replica.spool) if self.replica else 0
        series = list(self.job.series.all())  # one query, so one moment
        self.batch = max((one.last_batch for one in series), default=0)
        message = _series_message([store.history(one) for one in series])
        yield self._stamped(message | {"log_skipped": self.offset > 0})

    def _read_series(self) -> Iterator[Message]:
        before = self.batch
        readings, last = store.since(self.job, before)
        for page, batch in store.in_pages(readings):
            self.batch = batch
            yield self._stamped(_series_message(page))
        self.batch = last
        self.behind |= last != before and last < store.latest_batch(self.job_id)

    def _read_logs(self) -> Iterator[Message]:
        if self.replica is None:
            return
        page = logs.read_page(self.replica.spool, self.offset)
        self.offset = page.cursor
        self.behind |= not page.at_end
        if page.settled or page.live != self.sent_live or self.resumed:
            self.sent_live, self.resumed = page.live, False
            place = {"attempt": self.replica.attempt.number, "replica": self.replica.index}
            yield self._stamped({"type": "logs", **place, "settled": page.settled, "live": page.live})


def _series_message(readings: list[Reading]) -> Message:
    return {
        "type": "series",
        "metrics": [metric_json(reading) for reading in readings if not reading.series.device],
        "telemetry": [hardware_json(reading) for reading in readings if reading.series.device],
    }
