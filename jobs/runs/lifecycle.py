"""The one writer of a job's state."""

from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from jobs import hints
from jobs.accounts.models import User
from jobs.runs import notices
from jobs.runs.models import FINAL_STATES, PLACED_STATES, Event, Job, Reason, Replica, State
from jobs.storage import leases

_AFTER_AN_ATTEMPT = (State.QUEUED, State.PAUSED, *FINAL_STATES)
_MOVES: dict[str, tuple[State, ...]] = {
    State.QUEUED: (State.STARTING, State.PAUSED, State.KILLED, State.FAILED),
    State.STARTING: (State.RUNNING, State.STOPPING, *_AFTER_AN_ATTEMPT),
    State.RUNNING: (State.STOPPING, *_AFTER_AN_ATTEMPT),
    State.STOPPING: _AFTER_AN_ATTEMPT,
    State.PAUSED: (State.QUEUED, State.KILLED),
}
KILL_REASONS = (Reason.USER, Reason.ADMIN)


@transaction.atomic
def move(
    job: Job,
    state: State,
    *,
    reason: str = "",
    message: str = "",
    phase: str = "",
    user: User | None = None,
    exit_code: int | None = None,
    time: datetime | None = None,
    not_before: datetime | None = None,
) -> bool:
    """Change the state if it is still the one in `job`, and say whether that happened."""
    # A job that is stopping in order to run again can still be killed.
    overrules = (
        state == job.state == State.STOPPING and reason in KILL_REASONS and job.reason not in KILL_REASONS
    )
    if state not in _MOVES.get(job.state, ()) and not overrules:
        return False
    time = time or timezone.now()
    changes: dict[str, Any] = {"state": state, "reason": reason, "message": message, "phase": phase}
    changes |= {"not_before": not_before, "keeps_turn": False, "waiting_for": ""}
    if state == State.RUNNING:
        changes["started_at"] = job.started_at or time
    if state in _AFTER_AN_ATTEMPT:
        changes["stale_since"] = None
    if state in FINAL_STATES:
        changes |= {"ended_at": time, "exit_code": exit_code}
    if not Job.objects.filter(pk=job.pk, state=job.state).update(**changes):
        return False
    for field, value in changes.items():
        setattr(job, field, value)
    if state in FINAL_STATES:
        leases.release(job.pk)
        notices.post(job)
    Event.objects.create(job=job, time=time, state=state, reason=reason, message=message, user=user)
    hints.announce(hints.state_changed, job_id=job.pk)
    return True


def note_start(replica: Replica, time: datetime) -> None:
    """The job runs once all its replicas do."""
    Replica.objects.filter(pk=replica.pk).update(started_at=time)
    if not Replica.objects.filter(attempt=replica.attempt_id, started_at=None).exists():
        move(locked(replica.attempt.job_id), State.RUNNING, time=time)


def stop(job: Job, reason: str, message: str = "", user: User | None = None) -> bool:
    """Have every replica of the attempt stopped."""
    if not move(job, State.STOPPING, reason=reason, message=message, user=user):
        return False
    for node in {replica.node for replica in Replica.objects.live().filter(attempt__job=job)}:
        node.tell(hints.STOP, job.pk)
    return True


def keep_turn(job_id: int) -> None:
    Job.objects.filter(pk=job_id, state=State.QUEUED).update(keeps_turn=True)


def add_runtime(job: Job, seconds: float) -> None:
    job.used_runtime += seconds
    Job.objects.filter(pk=job.pk).update(used_runtime=job.used_runtime)


def enter_phase(job: Job, phase: str) -> None:
    if Job.objects.filter(pk=job.pk, state=State.STARTING).update(phase=phase):
        hints.announce(hints.state_changed, job_id=job.pk)


def set_waiting(job: Job, reason: str) -> None:
    if reason != job.waiting_for and Job.objects.filter(pk=job.pk, state=job.state).update(
        waiting_for=reason
    ):
        job.waiting_for = reason
        hints.announce(hints.state_changed, job_id=job.pk)


def add_pins(job: Job, values: dict[str, dict[str, Any]]) -> None:
    """Note what only set-up can learn, such as an image's digest. What is pinned already stays."""
    job.resolved |= {key: pins | job.resolved.get(key, {}) for key, pins in values.items()}
    Job.objects.filter(pk=job.pk).update(resolved=job.resolved)
    hints.announce(hints.state_changed, job_id=job.pk)


def set_stale(job: Job, stale: bool) -> None:
    """A backend that gives no answer leaves the state as it is."""
    if stale != bool(job.stale_since):
        job.stale_since = timezone.now() if stale else None
        Job.objects.filter(pk=job.pk, state__in=PLACED_STATES).update(stale_since=job.stale_since)
        hints.announce(hints.state_changed, job_id=job.pk)


def locked(job_id: int) -> Job:
    """The job as it is now, held until the transaction ends."""
    return Job.objects.select_for_update().get(pk=job_id)
