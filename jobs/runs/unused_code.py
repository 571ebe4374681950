"""Remove the uploaded folders and the mirrors of repositories that nothing needs."""

import fcntl
import time
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from jobs import home
from jobs.runs.models import Template
from jobs.storage import leases
from jobs.storage.actions import code
from jobs.storage.discards import remove_folder
from jobs.storage.models import CodeUpload, Lease
from training.supervisor.mirrors import lock_of

UPLOAD_LIFETIME = timedelta(days=7)
MIRROR_LIFETIME = timedelta(days=30)


def remove() -> None:
    old = CodeUpload.objects.filter(offered_at__lt=timezone.now() - UPLOAD_LIFETIME)
    launched = set(Lease.objects.filter(name__startswith="code:").values_list("name", flat=True))
    for upload in old:
        if upload.lease_name not in launched and not _is_named(upload):
            with transaction.atomic():
                if old.filter(pk=upload.pk).exists() and not _is_named(upload):
                    code.delete(None, upload)

    for mirror in home.current().mirrors.glob("*/*/"):
        # The lock's file stays, or two jobs could each hold one of that name.
        with suppress(BlockingIOError), open(lock_of(mirror), "a") as lock:
            if time.time() - lock_of(mirror).stat().st_mtime > MIRROR_LIFETIME.total_seconds():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_folder(mirror)


def _is_named(upload: CodeUpload) -> bool:
    templates = Template.objects.filter(spec__code__upload__icontains=upload.digest)
    return leases.job_ids(upload.lease_name).exists() or templates.exists()
