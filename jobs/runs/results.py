"""The end of a job's results. Its record, log and metrics stay."""

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from jobs import hints
from jobs.accounts import audit
from jobs.accounts.models import User
from jobs.runs import lifecycle
from jobs.runs.models import Event, Job
from jobs.storage import discards, leases
from runyard.errors import Conflict


@transaction.atomic
def delete_results(user: User | None, job: Job, why: str = "") -> None:
    """No user means Runyard itself. Harmless to repeat."""
    if user and not job.is_managed_by(user):
        raise PermissionDenied("Only the job's owner or a team admin can delete its results.")
    current = lifecycle.locked(job.pk)
    if current.results_deleted_at:
        return
    if not current.has_ended:
        raise Conflict(f"Job {job.pk} is {current.state}. Its results can be deleted once it has ended.")
    leases.refuse_if_held(job.lease_name, f"The results folder of job {job.pk}")
    hints.deleting_results.send(None, job_id=job.pk)
    job.results_deleted_at = timezone.now()
    job.save(update_fields=["results_deleted_at"])
    discards.discard(job.results.root)
    Event.objects.create(job=job, message=f"The results were deleted. {why}".strip(), user=user)
    audit.record(user, "results.delete", job, job.team, why)
    hints.announce(hints.state_changed, job_id=job.pk)
