"""The one writer of a job's state."""

from datetime import UTC, datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from jobs import hints
from jobs.accounts.models import User
from jobs.runs.models import FINAL_STATES, Event, Job, Reason, Replica, State
from jobs.storage import leases
from training.supervisor.spool import ExitRecord

_MOVES: dict[str, tuple[State, ...]] = {
    State.QUEUED: (State.STARTING, State.KILLED, State.FAILED),
    State.STARTING: (State.RUNNING, State.STOPPING, *FINAL_STATES),
    State.RUNNING: (State.STOPPING, *FINAL_STATES),
    State.STOPPING: FINAL_STATES,
}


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
) -> bool:
    """Change the state if it is still the one in `job`, and say whether that happened."""
    if state not in _MOVES.get(job.state, ()):
        return False
    time = time or timezone.now()
    changes: dict[str, Any] = {"state": state, "reason": reason, "message": message, "phase": phase}
    if state == State.RUNNING:
        changes["started_at"] = time
    if state in FINAL_STATES:
        changes |= {"ended_at": time, "exit_code": exit_code}
    if not Job.objects.filter(pk=job.pk, state=job.state).update(**changes):
        return False
    for field, value in changes.items():
        setattr(job, field, value)
    if state in FINAL_STATES:
        leases.release(job.pk)
    Event.objects.create(job=job, time=time, state=state, reason=reason, message=message, user=user)
    hints.announce(hints.state_changed, job_id=job.pk)
    return True


def enter_phase(job: Job, phase: str) -> None:
    if Job.objects.filter(pk=job.pk, state=State.STARTING).update(phase=phase):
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
        Job.objects.filter(pk=job.pk).update(stale_since=job.stale_since)
        hints.announce(hints.state_changed, job_id=job.pk)


def locked(job_id: int) -> Job:
    """The job as it is now, held until the transaction ends."""
    return Job.objects.select_for_update().get(pk=job_id)


@transaction.atomic
def finish(replica: Replica, record: ExitRecord) -> None:
    """Call once the replica's processes are gone and its output is stored. Frees its resources."""
    job = locked(replica.attempt.job_id)
    if not Replica.objects.filter(pk=replica.pk, released_at=None).update(released_at=timezone.now()):
        return
    state, reason, message = _outcome(job, record)
    ended_at = datetime.fromtimestamp(record.time, UTC)
    phase = (record.phase or "start") if reason == Reason.SETUP else ""
    move(job, state, reason=reason, message=message, phase=phase, exit_code=record.exit_code, time=ended_at)
    hints.send_task(hints.SCHEDULE)
    hints.send_task(hints.CLEAN_UP, replica.pk)


def _outcome(job: Job, record: ExitRecord) -> tuple[State, str, str]:
    # A job that had ended by itself before the kill reached it keeps its own outcome.
    if record.cause == "exit" and record.exit_code == 0:
        return State.SUCCEEDED, Reason.EXIT, ""
    if record.cause == "exit":
        return State.FAILED, Reason.EXIT, record.message or f"The job exited with code {record.exit_code}."
    if job.state == State.STOPPING:
        return State.KILLED, job.reason, ""
    if record.cause == "stopped":
        return State.KILLED, Reason.ADMIN, record.message or "The job was stopped from outside Runyard."
    if record.cause == "idle":
        return State.KILLED, Reason.IDLE, record.message
    return State.FAILED, Reason(record.cause), record.message
