from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobs import hints, home
from jobs.accounts import audit
from jobs.accounts.models import User
from jobs.runs import lifecycle, mounts
from jobs.runs.models import Event, Job, Reason, State
from jobs.runs.resolution import resolve
from jobs.storage import leases, snapshots
from runyard.errors import SpecError
from runyard.spec import JobSpec


def submit(user: User, spec: JobSpec) -> Job:
    with transaction.atomic():  # nothing can be deleted between finding it and holding it
        resolution = resolve(user, spec)
        hints.submitting.send(None, team=resolution.team, spec=resolution.spec)
        _take_snapshots(resolution.resolved["inputs"])
        job = Job.objects.create(
            owner=user,
            team=resolution.team,
            name=spec.name,
            spec=resolution.spec,
            resolved=resolution.resolved,
            cluster=resolution.instance.cluster,
            instance=resolution.instance,
        )
        home.current().make_job_folder(job.pk)
        Event.objects.create(job=job, time=job.created_at, state=State.QUEUED, user=user)
        leases.take(job.pk, (pinned["lease"] for pinned in mounts.pins(job.resolved)))
        audit.record(user, "job.launch", job, job.team)
        hints.send_task(hints.SCHEDULE)
        hints.announce(hints.state_changed, job_id=job.pk)
    return job


def _take_snapshots(inputs: list[mounts.Pinned]) -> None:
    for index, pinned in enumerate(inputs):
        if "snapshot" in pinned:
            try:
                snapshots.take(Job.objects.get(pk=pinned["job"]).results, pinned["path"], pinned["snapshot"])
            except OSError:
                message = f'"{pinned["path"]}" of job {pinned["job"]} is unreadable, or was just deleted.'
                raise SpecError({f"inputs.{index}.job": message}) from None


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
