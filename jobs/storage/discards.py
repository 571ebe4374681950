"""Remove folders after the commit that let go of them, and off the request's time."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from jobs import hints, home
from jobs.storage.models import Discard
from training.supervisor.scratch import unlock_folders

logger = logging.getLogger(__name__)


def discard(folder: Path) -> None:
    """Call inside the transaction that deletes the folder's row."""
    Discard.objects.create(path=str(folder.relative_to(home.current().root)))
    hints.send_task(hints.PURGE)


def purge() -> None:
    for row in Discard.objects.all():
        if remove_folder(home.current().root / row.path):
            Discard.objects.filter(pk=row.pk).delete()
        else:
            logger.warning("Could not remove %s; it will be tried again.", row.path)


def remove_folder(folder: Path) -> bool:
    with suppress(RecursionError):  # a job can nest folders deeper than Python recurses
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            with suppress(OSError):
                folder.chmod(0o700)
            unlock_folders(folder)
            shutil.rmtree(folder, ignore_errors=True)
    return not folder.exists()
