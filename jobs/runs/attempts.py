"""End an attempt, replica by replica, and decide whether the job gets another."""

from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from jobs import hints
from jobs.runs import lifecycle, outcome
from jobs.runs.models import Attempt, Event, Job, Reason, Replica, State
from jobs.runs.outcome import Outcome
from runyard.spec.fields import duration_seconds
from training.supervisor.spool import SHUT_DOWN, ExitRecord

MAX_BACK_OFF_SECONDS = 600
MAX_RESTARTS_A_DAY = 3
MAX_BRIEF_ATTEMPTS, BRIEF_SECONDS = 5, 120


# May put another outcome in place of the attempt's own.
Overrule = Callable[[Job, Attempt, Outcome], Outcome | None]


@transaction.atomic
def finish(replica: Replica, record: ExitRecord, overrule: Overrule = lambda *_: None) -> None:
    """Call once the replica's processes are gone and its output is stored. Frees its resources."""
    job = lifecycle.locked(replica.attempt.job_id)
    unreleased = Replica.objects.filter(pk=replica.pk, released_at=None)
    if not unreleased.update(released_at=timezone.now(), exit=asdict(record)):
        return
    if record.dropped_bytes:
        loss = (
            f"{record.dropped_bytes:,} bytes of its log and metrics were lost because the disk refused them."
        )
        Event.objects.create(job=job, message=loss)
    replicas = list(Replica.objects.filter(attempt=replica.attempt_id).select_related("attempt"))
    records = {each.index: each.record for each in replicas if each.record}
    first_decides = job.spec.get("run_on") == "first"
    so_far = outcome.of_replicas(records, len(replicas), first_decides)
    if len(records) == len(replicas):
        _conclude(job, replicas, list(records.values()), so_far, overrule)
    elif job.state != State.STOPPING and (so_far.state != State.SUCCEEDED or first_decides):
        lifecycle.stop(job, so_far.reason, so_far.message)
    hints.send_task(hints.SCHEDULE)
    hints.send_task(hints.CLEAN_UP, replica.pk)


def would_run_again_if_lost(job: Job) -> bool:
    return job.is_preemptible or _retries_spent(job) < job.spec.get("retries", 0)


def _conclude(
    job: Job, replicas: list[Replica], records: list[ExitRecord], own: Outcome, overrule: Overrule
) -> None:
    attempt = replicas[0].attempt
    ended_at = datetime.fromtimestamp(max(record.time for record in records), UTC)
    if starts := [each.started_at for each in replicas if each.started_at]:
        lifecycle.add_runtime(job, max(0, (ended_at - min(starts)).total_seconds()))
    node_was_lost = any(each.spool.fence.exists() for each in replicas)
    may_return = job.is_preemptible and not (job.cluster.engine and _goes_in_circles(job))
    # A job that had ended by itself before the signal reached it keeps its own outcome.
    by_itself = own.state == State.SUCCEEDED or all(record.cause == "exit" for record in records)
    asked = job.reason if job.state == State.STOPPING else ""
    end, not_before = own, None
    if asked in lifecycle.KILL_REASONS:
        end = own if by_itself else Outcome(State.KILLED, asked, job.message, own.exit_code)
    elif ruled := overrule(job, attempt, own):
        end = replace(ruled, state=State.PAUSED) if attempt.pauses and ruled.state == State.QUEUED else ruled
        if ruled.reason == Reason.STUCK:
            end, not_before = _retry(job, attempt, ruled)
    elif own.reason == Reason.PREEMPTED and may_return:  # by an engine, which takes any job
        end = Outcome(State.PAUSED if attempt.pauses else State.QUEUED, Reason.PREEMPTED, own.message)
    elif asked == Reason.PREEMPTED and not by_itself and own.reason not in (Reason.TIME_LIMIT, asked):
        end = Outcome(State.PAUSED if attempt.pauses else State.QUEUED, Reason.PREEMPTED, job.message)
    elif own.reason == Reason.LOST and may_return and (node_was_lost or _may_be_a_restart(job, own)):
        end = Outcome(State.QUEUED, Reason.LOST, own.message)
    elif own.state == State.FAILED and own.reason != Reason.TIME_LIMIT:
        end, not_before = _retry(job, attempt, own)
    limit = job.spec.get("max_runtime")
    if end.state in (State.QUEUED, State.PAUSED) and limit and job.used_runtime >= duration_seconds(limit):
        message = f"The job has used its time limit of {duration_seconds(limit)} s, so it cannot run again."
        end, not_before = Outcome(State.FAILED, Reason.TIME_LIMIT, message, own.exit_code), None
    lifecycle.move(job, **asdict(end), time=ended_at, not_before=not_before)


def _may_be_a_restart(job: Job, loss: Outcome) -> bool:
    """A node that restarts loses its jobs. One that is lost again and again is likely the cause itself."""
    if loss.exit_code == 0 and SHUT_DOWN not in loss.message:  # it ran through, and its outputs were lost
        return False
    recent = job.all_replicas.filter(released_at__gte=timezone.now() - timedelta(days=1), exit__cause="lost")
    return len({each.attempt_id for each in recent if not each.spool.fence.exists()}) <= MAX_RESTARTS_A_DAY


def _goes_in_circles(job: Job) -> bool:
    """An engine may take the job back each time, for a cause that lies in the job or the settings."""
    recent = job.all_replicas.filter(index=0)[:MAX_BRIEF_ATTEMPTS]
    ran = [
        each.record.time - each.started_at.timestamp() if each.record and each.started_at else 0
        for each in recent
    ]
    return len(ran) == MAX_BRIEF_ATTEMPTS and max(ran) < BRIEF_SECONDS


def _retry(job: Job, attempt: Attempt, failure: Outcome) -> tuple[Outcome, datetime | None]:
    spent, allowed = _retries_spent(job), job.spec.get("retries", 0)
    if spent >= allowed:
        return failure, None
    Attempt.objects.filter(pk=attempt.pk).update(spent_retry=True)
    pause = min(
        settings.RUNYARD_RETRY_SECONDS * 2**spent, max(MAX_BACK_OFF_SECONDS, settings.RUNYARD_RETRY_SECONDS)
    )
    message = f"{failure.message} Retry {spent + 1} of {allowed} follows after {pause} s."
    return Outcome(State.QUEUED, failure.reason, message), timezone.now() + timedelta(seconds=pause)


def _retries_spent(job: Job) -> int:
    return job.attempts.filter(spent_retry=True).count()
