"""What jobs have mounted. Call these inside the transaction that submits, ends or deletes."""

from collections.abc import Iterable

from django.db.models import QuerySet

from jobs.storage.models import Lease
from runyard.errors import Conflict

MAX_NAMED = 5


def take(job_id: int, names: Iterable[str]) -> None:
    Lease.objects.bulk_create(Lease(job_id=job_id, name=name) for name in set(names))


def release(job_id: int) -> None:
    Lease.objects.filter(job_id=job_id).update(released=True)


def job_ids(name: str) -> QuerySet[Lease, int]:
    """Every job that mounts it or once did."""
    return Lease.objects.filter(name=name).values_list("job_id", flat=True)


def refuse_if_held(name: str, what: str) -> None:
    if holders := list(job_ids(name).filter(released=False).order_by("job_id")[: MAX_NAMED + 1]):
        listed = ", ".join(map(str, holders[:MAX_NAMED])) + (" and more" if holders[MAX_NAMED:] else "")
        jobs, them = (f"jobs {listed}", "them") if holders[1:] else (f"job {listed}", "it")
        raise Conflict(f"{what} is mounted by {jobs}. Wait for {them} to end, or kill {them}.")
