"""The results that a transfer reads."""

from typing import cast

from jobs.runs.models import Job
from jobs.storage import listings
from jobs.transfers.models import Transfer
from jobs.transfers.progress import Progress
from runyard.errors import Conflict


def listing(transfer: Transfer, progress: Progress) -> listings.Listing:
    return listings.listing(cast(Job, transfer.job).results, transfer.options["path"], progress.check)


def refuse_deletion(job_id: int, **_: object) -> None:
    if transfer := Transfer.objects.unfinished().filter(job=job_id).first():
        raise Conflict(f"{transfer} is reading the results of job {job_id}. Wait for it, or cancel it.")
