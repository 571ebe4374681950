"""What a socket has yet to send."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from jobs import hints
from jobs.accounts.models import User
from jobs.runs.models import Replica, State
from jobs.telemetry import curves, history, logs, news
from runyard.errors import SpecError
from webapp.api.job_json import JobDetailSerializer
from webapp.live import messages
from webapp.live.messages import Message, encode
from webapp.live.rounds import Sight, fingerprint_of_all_jobs, sights_of
from webapp.lookups import visible_job, visible_job_state

_BEGINNINGS = ("0", "recent", "now")


class Stream(Protocol):
    # Those of "state", "series" and "logs" that may have something to send.
    due: set[str]
    ended: bool

    @property
    def job_id(self) -> int | None: ...

    def overdue(self, sight: Sight) -> set[str]:
        """What a lost hint may have left due. This queries nothing."""

    def read(self) -> Iterator[str]:
        """What is due, or as much of it as fits a turn. This may query the database."""

    def relay(self, hint: Mapping[str, Any]) -> list[str]:
        """The messages that came with a hint, if they are the very next ones. This queries nothing."""


class JobListStream:
    """Says only that something has changed: capacity is shared, and the page fetches what it may show."""

    job_id, ended = None, False

    def __init__(self) -> None:
        self.due = {"state"}
        self.sent: tuple[int | None, ...] = ()

    def overdue(self, sight: Sight) -> set[str]:
        return set() if sight.fingerprint == self.sent else {"state"}

    def read(self) -> Iterator[str]:
        self.due.clear()
        if self.sent != (newest := fingerprint_of_all_jobs()):
            self.sent = newest
            yield encode({"type": "changed"})

    def relay(self, hint: Mapping[str, Any]) -> list[str]:
        return []


class JobStream:
    def __init__(self, user: User, job_id: int, options: Mapping[str, str], origin: str) -> None:
        self.job_id, self.origin = job_id, origin
        self.due, self.ended = {"series", "logs"}, False
        self.may_skip, self.wants_logs = options.get("skip") == "true", options.get("logs") != "false"
        self.log_of = (_number(options, "replica") or 0, _number(options, "attempt"))
        self.replica: Replica | None = None
        self.sent_state: Message | None = None
        self.sent_live: list[Message] = []
        visible_job_state(user, job_id)  # first, since a number too large for the database would fail below
        self.sight = sights_of(user, {job_id}).get(job_id) or Sight(user)
        self._describe()
        hints.announce(hints.watched, job_id=job_id)
        cursor = options.get("cursor", "0")
        self.beginning = cursor if cursor in _BEGINNINGS else None
        self.batch, self.offset = (0, 0) if self.beginning else self._parse(cursor)
        # A client that reconnects may still show live lines, so its first page is always sent.
        self.resumed = not self.beginning

    def overdue(self, sight: Sight) -> set[str]:
        earlier, self.sight = self.sight, sight
        # Describing a job takes a dozen queries.
        if sight.fingerprint != earlier.fingerprint or self.job.state == State.QUEUED:
            return {"state"}
        # The hint of the newest batch may be on its way, but not that of one seen a round ago.
        return {"logs", "series"} if self.batch < earlier.batch else {"logs"}

    def read(self) -> Iterator[str]:
        due, self.due = self.due, set()
        if "state" in due:
            self._describe()
            due |= {"series", "logs"}
        if not self.job.has_ended:
            yield from self._read_state()
        if self.beginning in ("recent", "now"):
            yield from self._jump_to_the_present()
        if "series" in due:
            found = news.since(self.job_id, self.batch, may_skip=self.may_skip)
            yield from self._stamped(messages.of_news(found), found.last)
            self.due |= {"series"} if found.more else set()
        if "logs" in due and self.wants_logs and self.replica:
            yield from self._read_logs(self.replica)
        # The job was read before its output, so a final state is the last word.
        if self.job.has_ended and not self.due:
            yield from self._read_state()
            self.ended = True

    def relay(self, hint: Mapping[str, Any]) -> list[str]:
        if hint["after"] == self.batch and hint["messages"] is not None and self.beginning in (None, "0"):
            return list(self._stamped(hint["messages"], hint["last"]))
        if hint["last"] > self.batch:
            self.due.add("series")
        return []

    def _describe(self) -> None:
        self.job = visible_job(self.sight.user, self.job_id)
        self.replica = self.replica or self.job.replica(*self.log_of)
        self.attempts = self.job.attempts.count()
        self.state = {
            "type": "state",
            "job": JobDetailSerializer(self.job, context={"origin": self.origin}).data,
        }

    def _parse(self, cursor: str) -> tuple[int, int]:
        if match := re.fullmatch(r"([0-9]{1,12})-([0-9]{1,12})(?:-([0-9]{1,6}))?", cursor):
            batch, offset = int(match[1]), int(match[2])
            self.replica = self.job.replica(self.log_of[0], self.log_of[1] or int(match[3] or 1))
            in_log = logs.is_cursor(self.replica.spool, offset) if self.replica else offset == 0
            if in_log and batch <= news.latest_batch(self.job_id):
                return batch, offset
        raise SpecError({"cursor": "Give 0, recent, now, or the cursor of an earlier message."})

    def _stamped(self, texts: list[tuple[int, str]], last: int) -> Iterator[str]:
        attempt = self.replica.attempt.number if self.replica else 1
        for batch, text in texts:
            yield messages.with_cursor(
                text, f"{batch}-{self.offset}" + (f"-{attempt}" if attempt > 1 else "")
            )
        self.batch = last

    def _now(self, message: Message) -> Iterator[str]:
        return self._stamped([(self.batch, encode(message))], self.batch)

    def _read_state(self) -> Iterator[str]:
        if self.state != self.sent_state:
            self.sent_state = self.state
            yield encode(self.state)

    def _jump_to_the_present(self) -> Iterator[str]:
        """The log goes on from its last page. `recent` first gets each series thinned."""
        beginning, self.beginning = self.beginning, None
        self.offset = logs.tail_cursor(self.replica.spool) if self.replica else 0
        if beginning == "now":
            skipped = news.skipping(self.job_id, 0)
            self.batch = skipped.last
            yield from self._stamped(
                [(self.batch, text) for _, text in messages.of_news(skipped)], self.batch
            )
            return
        stored = list(self.job.series.order_by("attempt", "id"))  # one query, so one moment
        self.batch = max((series.last_batch for series in stored), default=0)
        found = [*curves.grouped(stored).values(), *([series] for series in stored if series.device)]
        message = messages.of_series([history.read(curve) for curve in found])
        yield from self._now(message | {"log_skipped": self.offset > 0})

    def _read_logs(self, replica: Replica) -> Iterator[str]:
        # Once there is a later attempt, this one's log is whole.
        follows = self.log_of[1] is None and self.attempts > replica.attempt.number
        tail = logs.tail_cursor(replica.spool) if self.may_skip else 0
        skipped, self.offset = tail > self.offset, max(tail, self.offset)
        page = logs.read_page(replica.spool, self.offset)
        self.offset = page.cursor
        self.due |= set() if page.at_end else {"logs"}
        if page.settled or page.live != self.sent_live or self.resumed:
            self.sent_live, self.resumed = page.live, False
            place = {"attempt": replica.attempt.number, "replica": replica.index}
            lines = {"settled": page.settled, "live": page.live, **({"skipped": True} if skipped else {})}
            yield from self._now({"type": "logs", **place, **lines})
        if follows and page.at_end:
            self.replica, self.offset = self.job.replica(replica.index, replica.attempt.number + 1), 0
            self.resumed = True
            self.due.add("logs")


def _number(options: Mapping[str, str], name: str) -> int | None:
    if name in options and not re.fullmatch("[0-9]{1,6}", options[name]):
        raise SpecError({name: "Give a whole number."})
    return int(options[name]) if name in options else None
