"""The version that a transfer makes. Each run gathers it afresh in an upload, out of sight."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db import transaction

from jobs.registry import actions as registry
from jobs.registry.models import ModelVersion
from jobs.storage import discards
from jobs.storage.actions import datasets, uploads
from jobs.storage.models import DatasetVersion, Upload, UploadKind
from jobs.storage.volumes import Volume
from jobs.transfers.models import Transfer
from jobs.transfers.progress import Progress


def make(
    transfer: Transfer,
    progress: Progress,
    kind: str,
    fill: Callable[[Volume], None],
    origin: str,
    *,
    number: int | None = None,
    job_id: int | None = None,
    step: int | None = None,
) -> None:
    """The number, job and step are a model version's."""
    if stale := _upload(transfer.version_key):
        uploads.discard(stale)
        discards.remove_folder(stale.volume.root)  # at once, since this run needs the room
    with transaction.atomic():
        progress.save()  # no folder for a transfer that is already cancelled
        upload = uploads.begin(transfer.owner, transfer.target, transfer.team.name, kind, number=number)
        progress.save(version_key=upload.pk)
    with uploads.writing(upload) as volume:
        fill(volume)
    progress.save(finishing=True)
    if kind == UploadKind.MODEL:
        registry.finish_upload(transfer.owner, upload, origin, job_id=job_id, step=step)
    else:
        datasets.finish_upload(transfer.owner, upload, origin)


def made(transfer: Transfer) -> DatasetVersion | ModelVersion | None:
    """Also finds a version that was finished just before a crash."""
    if not (key := transfer.version_key):
        return None
    return DatasetVersion.objects.filter(key=key).first() or ModelVersion.objects.filter(key=key).first()


def result_of(transfer: Transfer) -> dict[str, Any] | None:
    if not (version := made(transfer)):
        return None
    kind = UploadKind.MODEL if isinstance(version, ModelVersion) else UploadKind.DATASET
    contents = {"files": version.files, "size": version.size}
    return {"kind": kind.value, "name": transfer.target, "version": version.number, **contents}


def discard_upload(upload_id: UUID | str | None) -> None:
    if upload := _upload(upload_id):
        uploads.discard(upload)


def _upload(upload_id: UUID | str | None) -> Upload | None:
    return Upload.objects.filter(pk=upload_id).first() if upload_id else None
