from collections.abc import Callable

from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobs import hints, home
from jobs.accounts import audit
from jobs.accounts.models import User
from jobs.runs import code, lifecycle, mounts, parameters
from jobs.runs.models import Event, Job, Reason, State
from jobs.runs.resolution import resolve, with_fresh_choice
from runyard.spec import JobSpec


def submit(
    user: User,
    spec: JobSpec,
    along_with: Callable[[], object] = lambda: None,
    companion_of: Job | None = None,
) -> Job:
    """`along_with` is another write, which is kept or undone together with the job."""
    # Files are read and git hosts asked before the transaction, which keeps every other writer waiting.
    resolution = resolve(user, spec)
    hints.submitting.send(None, team=resolution.team, spec=resolution.spec)
    code_fault = code.pin(resolution.team, resolution.resolved)
    with mounts.snapshots_taken(resolution.resolved) as notices, transaction.atomic():
        along_with()
        resolution = with_fresh_choice(user, spec, resolution)
        job = Job.objects.create(
            owner=user,
            team=resolution.team,
            name=spec.name,
            spec=resolution.spec,
            resolved=resolution.resolved,
            cluster=resolution.instance.cluster,
            instance=resolution.instance,
            companion_of=companion_of,
        )
        mounts.hold(job)
        code.hold(job)
        parameters.index(job)
        home.current().make_job_folder(job.pk)
        Event.objects.create(job=job, time=job.created_at, state=State.QUEUED, user=user)
        Event.objects.bulk_create(Event(job=job, message=notice) for notice in notices)
        audit.record(user, "job.launch", job, job.team)
        if code_fault:
            lifecycle.move(job, State.FAILED, reason=Reason.SETUP, message=code_fault, phase="code")
        hints.send_task(hints.SCHEDULE)
        hints.announce(hints.state_changed, job_id=job.pk)
    return job


def kill(user: User, job: Job) -> None:
    """Harmless on a job that is already stopping or has ended."""
    if not job.is_managed_by(user):
        raise PermissionDenied("Only the job's owner or a team admin can kill it.")
    reason = Reason.USER if job.owner_id == user.pk else Reason.ADMIN
    with transaction.atomic():
        current = lifecycle.locked(job.pk)
        if current.state == State.QUEUED:
            lifecycle.move(current, State.KILLED, reason=reason, user=user)
            hints.send_task(hints.SCHEDULE)  # it may have been holding up the queue
        elif lifecycle.move(current, State.STOPPING, reason=reason, user=user):
            hints.send_task(hints.STOP, job.pk)
        else:
            job.refresh_from_db()
            return
        audit.record(user, "job.kill", job, job.team)
    job.refresh_from_db()
