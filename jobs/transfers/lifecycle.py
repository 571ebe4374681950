"""How a transfer ends, and what it keeps for a retry."""

import uuid
from typing import Any

from django.db import transaction
from django.utils import timezone

from jobs import hints
from jobs.runs.models import Event
from jobs.storage import discards
from jobs.storage.actions import uploads
from jobs.transfers import versions
from jobs.transfers.models import RETRYABLE_STATES, Transfer, TransferState


@transaction.atomic
def succeed(transfer: Transfer) -> None:
    counts = {"total_bytes": transfer.done_bytes, "total_files": transfer.done_files}
    if _end(transfer, TransferState.SUCCEEDED, result=versions.result_of(transfer), **counts):
        versions.discard_upload(transfer.options.get("upload"))
        _forget_leftovers(transfer)
        _tell_job(transfer, f"The results were exported to {transfer.target}. {transfer.note}".strip())


@transaction.atomic
def fail(transfer: Transfer, error: str, keep_scratch: bool = False) -> bool:
    if not _end(transfer, TransferState.FAILED, error=error):
        return False
    versions.discard_upload(transfer.version_key)
    if not keep_scratch:
        _discard_scratch(transfer)
    _tell_job(transfer, f"The export to {transfer.target} (transfer {transfer.pk}) failed: {error}")
    return True


def cancel(transfer: Transfer) -> None:
    """Call in the transaction that read the row. Its thread stops at its next look at the database."""
    _end(transfer, TransferState.CANCELLED)
    versions.discard_upload(transfer.version_key)
    _discard_scratch(transfer)
    _tell_job(transfer, f"The export to {transfer.target} (transfer {transfer.pk}) was cancelled.")


def forget_old_leftovers() -> None:
    long_ago = timezone.now() - uploads.LIFETIME
    old = Transfer.objects.filter(has_leftovers=True, state__in=RETRYABLE_STATES, ended_at__lt=long_ago)
    with transaction.atomic():
        for transfer in old.select_for_update():
            _forget_leftovers(transfer)


def _end(transfer: Transfer, state: TransferState, **changes: Any) -> bool:
    """Only from the state in `transfer`: a run that was cancelled must not end its own retry."""
    changes |= {"state": state, "stage": "", "finishing": False, "ended_at": timezone.now()}
    return bool(Transfer.objects.filter(pk=transfer.pk, state=transfer.state).update(**changes))


def _discard_scratch(transfer: Transfer) -> None:
    if transfer.scratch.exists():
        discards.discard(transfer.scratch)
    Transfer.objects.filter(pk=transfer.pk).update(scratch_key=uuid.uuid4())


def _forget_leftovers(transfer: Transfer) -> None:
    _discard_scratch(transfer)
    transfer.private_url_file.unlink(missing_ok=True)
    Transfer.objects.filter(pk=transfer.pk).update(has_leftovers=False)


def _tell_job(transfer: Transfer, notice: str) -> None:
    if transfer.automatic and transfer.job_id:
        Event.objects.create(job_id=transfer.job_id, message=notice)
        hints.announce(hints.state_changed, job_id=transfer.job_id)
