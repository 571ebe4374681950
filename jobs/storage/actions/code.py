"""Folders of code, kept once per team under their digest."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from jobs import home
from jobs.accounts import audit
from jobs.accounts.actions import team_to_work_in
from jobs.accounts.models import User
from jobs.storage import code_archives, discards, leases, space
from jobs.storage.models import CodeUpload

_BLOCK_BYTES = 1 << 20


def offer(user: User, digest: str, team: str | None = None) -> CodeUpload | None:
    """The team's upload of that digest, which is then safe from cleaning for a time."""
    held = CodeUpload.objects.filter(team=team_to_work_in(user, team), digest=digest)
    held.update(offered_at=timezone.now())
    return next((upload for upload in held if upload.archive.exists()), None)


def receive(user: User, read: Callable[[int], bytes], team: str | None = None) -> CodeUpload:
    holder, temp = team_to_work_in(user, team), home.current().temp
    temp.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=temp) as folder:
        with open(draft := Path(folder, "code"), "wb") as file:
            while block := read(_BLOCK_BYTES):
                if file.tell() > code_archives.most_bytes():
                    raise code_archives.too_large()
                space.require_room(temp, len(block))
                file.write(block)
            file.flush()
            os.fsync(file.fileno())
        facts = code_archives.inspect(draft)
        with transaction.atomic():
            upload, is_new = CodeUpload.objects.update_or_create(
                team=holder,
                digest=facts["digest"],
                defaults={"offered_at": timezone.now()},
                create_defaults=facts | {"owner": user},
            )
            upload.archive.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(upload.archive)
            if is_new:
                audit.record(user, "code.upload", upload, holder)
    return upload


@transaction.atomic
def delete(user: User | None, upload: CodeUpload) -> None:
    """No user means Runyard itself."""
    if user and not upload.is_managed_by(user):
        raise PermissionDenied("Only who sent the folder or a team admin can delete it.")
    leases.refuse_if_held(upload.lease_name, f"The folder {upload}")
    audit.record(user, "code.delete", upload, upload.team)
    discards.discard(upload.archive.parent)
    upload.delete()
