from collections.abc import Callable
from dataclasses import replace
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobs import hints, home
from jobs.accounts import audit
from jobs.accounts.models import User
from jobs.runs import code, lifecycle, mounts, parameters
from jobs.runs.models import Attempt, Event, Job, Reason, State, Sweep
from jobs.runs.resolution import Resolution, resolve, resolve_trial, with_fresh_choice
from runyard.errors import Conflict
from runyard.spec import JobSpec
from runyard.spec.sweep import spelt

# All jobs of a sweep get the same, whatever is pushed while it is being submitted.
_SHARED_PINS = ("code", "datasets", "workspaces", "inputs")


def submit(
    user: User,
    spec: JobSpec,
    along_with: Callable[[], object] = lambda: None,
    companion_of: Job | None = None,
    then: Callable[[Job], object] = lambda _: None,
) -> Job:
    """`along_with` and `then` are other writes, before and after it, which are kept or undone with the job.

    Of a sweep, all jobs are queued or none, and the first is returned.
    """
    # Files are read and git hosts asked before the transaction, which keeps every other writer waiting.
    trials = _trials(user, spec)
    first = trials[0][1]
    hints.submitting.send(None, team=first.team, spec=first.spec)
    code_fault = code.pin(first.team, first.resolved)
    shared = {key: first.resolved[key] for key in _SHARED_PINS if key in first.resolved}
    with mounts.snapshots_taken(first.resolved) as notices, transaction.atomic():
        along_with()
        sweep = None
        if spec.sweep:
            sweep = Sweep.objects.create(
                owner=user,
                team=first.team,
                name=spec.name,
                spec=spec.to_dict(),
                concurrency=spec.sweep.concurrency,
            )
        jobs = []
        for own_spec, resolution, values in trials:
            resolution = replace(resolution, resolved=resolution.resolved | shared)
            job = _queue(user, with_fresh_choice(user, own_spec, resolution), companion_of, sweep)
            if values and not (spec.recipe or spec.command):  # their values are indexed already
                parameters.note(job.pk, {name: spelt(value) for name, value in values.items()})
            Event.objects.bulk_create(Event(job=job, message=notice) for notice in notices)
            jobs.append(job)
        for job in jobs if code_fault else ():
            lifecycle.move(job, State.FAILED, reason=Reason.SETUP, message=code_fault or "", phase="code")
        then(jobs[0])
        hints.send_task(hints.SCHEDULE)
        hints.announce(hints.state_changed, job_id=jobs[0].pk)
    return jobs[0]


def _trials(user: User, spec: JobSpec) -> list[tuple[JobSpec, Resolution, dict[str, Any]]]:
    """Each job that the spec makes, with the values that a sweep gives it."""
    if not spec.sweep:
        return [(spec, resolve(user, spec), {})]
    return [(*resolve_trial(user, spec, values), values) for values in spec.sweep.trials()]


def _queue(user: User, resolution: Resolution, companion_of: Job | None, sweep: Sweep | None) -> Job:
    job = Job.objects.create(
        owner=user,
        team=resolution.team,
        name=resolution.spec["name"],
        spec=resolution.spec,
        resolved=resolution.resolved,
        cluster=resolution.instance.cluster,
        instance=resolution.instance,
        companion_of=companion_of,
        sweep=sweep,
    )
    mounts.hold(job)
    code.hold(job)
    parameters.index(job)
    home.current().make_job_folder(job.pk)
    Event.objects.create(job=job, time=job.created_at, state=State.QUEUED, user=user)
    audit.record(user, "job.launch", job, job.team)
    return job


def kill(user: User, job: Job) -> None:
    """Harmless on a job that is already being killed or has ended."""
    _require_manager(user, job, "kill")
    reason = Reason.USER if job.owner_id == user.pk else Reason.ADMIN
    with transaction.atomic():
        current = lifecycle.locked(job.pk)
        if current.state in (State.QUEUED, State.PAUSED):
            changed = lifecycle.move(current, State.KILLED, reason=reason, user=user)
            if current.started_at:
                hints.killed_between_attempts.send(None, job=current)
            hints.send_task(hints.SCHEDULE)  # it may have been holding up the queue
        else:
            changed = lifecycle.stop(current, reason, user=user)
        if changed:
            audit.record(user, "job.kill", job, job.team)
    job.refresh_from_db()


@transaction.atomic
def kill_sweep(user: User, sweep: Sweep) -> None:
    if not sweep.is_managed_by(user):
        raise PermissionDenied("Only the sweep's owner or a team admin can kill it.")
    for job in sweep.jobs.filter(ended_at=None):
        kill(user, job)


def preempt(user: User, job: Job) -> None:
    """The job gives up its slots and stays paused until it is resumed. Harmless to repeat."""
    _require_manager(user, job, "preempt")
    with transaction.atomic():
        current = lifecycle.locked(job.pk)
        if current.has_ended or (current.state == State.STOPPING and current.reason != Reason.PREEMPTED):
            raise Conflict(f"Job {job.pk} {'has ended' if current.has_ended else 'is stopping already'}.")
        if not current.is_preemptible:
            raise Conflict(f"Job {job.pk} is runonce. Only a resumable or restartable job can be preempted.")
        if current.state == State.QUEUED:
            changed = lifecycle.move(current, State.PAUSED, reason=Reason.PREEMPTED, user=user)
            hints.send_task(hints.SCHEDULE)
        else:
            changed = _pause_after_attempt(current, True)
            lifecycle.stop(current, Reason.PREEMPTED, user=user)
        if changed:
            audit.record(user, "job.preempt", job, job.team)
    job.refresh_from_db()


def resume(user: User, job: Job) -> None:
    """Harmless on a job that is queued or running."""
    _require_manager(user, job, "resume")
    with transaction.atomic():
        current = lifecycle.locked(job.pk)
        if current.has_ended:
            raise Conflict(f"Job {job.pk} has ended. Clone it to run it again.")
        if current.state == State.PAUSED:
            changed = lifecycle.move(current, State.QUEUED, user=user)
            hints.send_task(hints.SCHEDULE)
        else:
            changed = _pause_after_attempt(current, False)
        if changed:
            audit.record(user, "job.resume", job, job.team)
    job.refresh_from_db()


def _pause_after_attempt(job: Job, pauses: bool) -> bool:
    live = Attempt.objects.filter(job=job, replicas__released_at=None)
    return bool(live.exclude(pauses=pauses).update(pauses=pauses))


def _require_manager(user: User, job: Job, verb: str) -> None:
    if not job.is_managed_by(user):
        raise PermissionDenied(f"Only the job's owner or a team admin can {verb} it.")
