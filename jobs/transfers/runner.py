"""Runs transfers. A message names none: it only says that the database may hold some to work on."""

import errno
import logging
import threading
from collections.abc import Callable

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models.functions import Coalesce, Now

from jobs import hints
from jobs.accounts.permissions import check_still_member
from jobs.storage import discards
from jobs.transfers import claims, copies, exports, imports, lifecycle, unpacking, versions
from jobs.transfers.errors import BadArchive, Interrupted, Stopped
from jobs.transfers.models import Transfer, TransferKind, TransferState
from jobs.transfers.progress import Progress
from runyard.errors import RunyardError, SpecError

logger = logging.getLogger(__name__)

MAX_AT_ONCE = 4
_slots = threading.BoundedSemaphore(MAX_AT_ONCE)
_WORK: dict[str, Callable[[Transfer, Progress], None]] = {
    TransferKind.IMPORT: imports.run,
    TransferKind.UNPACK: unpacking.run,
    TransferKind.TO_DATASET: copies.run,
    TransferKind.TO_MODEL: copies.run,
    TransferKind.EXPORT: exports.run,
}


def work() -> None:
    """Run transfers that nobody else does, oldest first, until there are none."""
    if _slots.acquire(blocking=False):
        try:
            while any(_run_if_free(transfer_id) for transfer_id in _unfinished_ids()):
                pass
        finally:
            _slots.release()


def reconcile() -> None:
    """Make up for a lost message or a restart."""
    claimed = [claims.is_claimed(transfer_id) for transfer_id in _unfinished_ids()]
    for _ in range(min(len(claimed), MAX_AT_ONCE) - sum(claimed)):
        hints.send_task(hints.TRANSFER)


def _unfinished_ids() -> list[int]:
    return list(Transfer.objects.unfinished().order_by("id").values_list("pk", flat=True))


def _run_if_free(transfer_id: int) -> bool:
    with claims.claim(transfer_id) as ours:
        if not ours:
            return False
        with transaction.atomic():
            row = Transfer.objects.filter(pk=transfer_id)
            if not row.unfinished().update(
                state=TransferState.RUNNING, started_at=Coalesce("started_at", Now())
            ):
                return False
            transfer = row.with_names().get()
        _run(transfer)
        if transfer.scratch.exists() and not row.filter(scratch_key=transfer.scratch_key).exists():
            discards.discard(transfer.scratch)  # it may have been made just after a cancel
        return True


def _run(transfer: Transfer) -> None:
    progress = Progress(transfer)
    try:
        if not versions.made(transfer):
            progress.save(finishing=False)
            check_still_member(transfer.owner, transfer.team)
            _WORK[transfer.kind](transfer, progress)
            progress.save()
    except Stopped:
        return
    except Exception as error:
        with transaction.atomic():
            failed = lifecycle.fail(transfer, _explain(error), keep_scratch=isinstance(error, Interrupted))
            if failed and isinstance(error, BadArchive):
                versions.discard_upload(transfer.options.get("upload"))
        if failed and not isinstance(error, RunyardError | PermissionDenied | OSError):
            logger.exception("%s failed", transfer)
        return
    lifecycle.succeed(transfer)


def _explain(error: Exception) -> str:
    if isinstance(error, SpecError):
        text = " ".join(message for messages in error.errors.values() for message in messages)
    elif isinstance(error, RunyardError | PermissionDenied):
        text = str(error)
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        text = "The server's disk is full. Delete something, or ask an admin for more space."
    elif isinstance(error, OSError) and error.strerror:
        text = f"The server could not read or write a file: {error.strerror}."
    else:
        text = f"Runyard met an unexpected {type(error).__name__}. The server's log has the details."
    # Other servers' words end up here, and from here in terminals.
    return "".join(each if each.isprintable() else " " for each in text[:2000])
