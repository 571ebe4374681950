"""An upload gathers files out of sight; finishing it makes them a version in one step."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from jobs.accounts.actions import check_name, team_to_work_in
from jobs.accounts.models import User
from jobs.storage import discards
from jobs.storage.models import Collection, Upload, UploadKind
from jobs.storage.volumes import Volume
from runyard.errors import Conflict, SpecError

LIFETIME = timedelta(days=7)
_ENDED = "This upload is already finished or discarded."


def begin(
    user: User, name: str, team: str | None = None, kind: str = UploadKind.DATASET, **more: int | None
) -> Upload:
    check_name(kind, name)
    with transaction.atomic():
        upload = Upload.objects.create(
            owner=user, team=team_to_work_in(user, team), name=name, kind=kind, **more
        )
        upload.volume.root.mkdir(parents=True)
    return upload


@contextmanager
def writing(upload: Upload) -> Iterator[Volume]:
    """The upload's folder, which cannot become a version until the block ends."""
    with _locked(upload, fcntl.LOCK_SH):
        yield upload.volume


@contextmanager
def finishing(user: User, upload: Upload) -> Iterator[dict[str, Any]]:
    """Opens the transaction in which the caller makes the version, and yields that version's fields."""
    if not upload.is_managed_by(user):
        raise PermissionDenied("Only a member who began an upload can finish it.")
    with _locked(upload, fcntl.LOCK_EX | fcntl.LOCK_NB):
        upload.volume.remove_drafts()
        sizes = [entry.size for entry in upload.volume.walk()]
        if not sizes:
            raise SpecError({"files": f"A {upload.kind} version needs at least one file."})
        with transaction.atomic():
            if not Upload.objects.filter(pk=upload.pk).delete()[0]:
                raise Conflict(_ENDED)
            yield {"key": upload.id, "files": len(sizes), "size": sum(sizes), "owner": user}


def check_number(collection: Collection, wanted: int) -> None:
    if wanted <= collection.last_number:
        advice = f"The next free number is {collection.last_number + 1}."
        raise SpecError({"version": f"{collection}:{wanted} is taken, and versions never change. {advice}"})


def take_number(collection: Collection, wanted: int | None = None) -> int:
    """Call with the collection's row locked."""
    number = wanted or collection.last_number + 1
    check_number(collection, number)
    collection.last_number = number
    collection.save(update_fields=["last_number"])
    return number


@transaction.atomic
def discard(upload: Upload) -> None:
    """Harmless on one that has become a version."""
    if Upload.objects.filter(pk=upload.pk).delete()[0]:
        discards.discard(upload.volume.root)


def discard_abandoned() -> None:
    for upload in Upload.objects.filter(created_at__lt=timezone.now() - LIFETIME):
        discard(upload)


@contextmanager
def _locked(upload: Upload, how: int) -> Iterator[None]:
    try:
        folder = os.open(upload.volume.root, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        raise Conflict(_ENDED) from None
    try:
        try:
            fcntl.flock(folder, how)
        except BlockingIOError:
            raise Conflict("Files are still arriving in this upload. Finish it once they have.") from None
        if not Upload.objects.filter(pk=upload.pk).exists():
            raise Conflict(_ENDED)
        yield
    finally:
        os.close(folder)
