"""Remove folders after the commit that let go of them, and off the request's time."""

import logging
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from jobs import hints, home
from jobs.storage.models import Discard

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
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # A job can lock its folders, and nest them deeper than Python recurses. Neither tool follows a link.
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            subprocess.run([*command, folder], capture_output=True, check=False)
    return not folder.exists()
