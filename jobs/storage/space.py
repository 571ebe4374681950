"""Keep files from taking the last of the disk, which the database and running jobs need."""

import shutil
from pathlib import Path

from django.conf import settings

from runyard.errors import Conflict, DiskFull
from runyard.units import format_bytes


def require_room(folder: Path, size: int) -> None:
    try:
        room = shutil.disk_usage(folder).free - settings.RUNYARD_DISK_RESERVE
    except FileNotFoundError:
        raise Conflict("What these files were being written to has been deleted.") from None
    if size > room:
        raise DiskFull(
            f"The server's disk is full: what is left to store needs at least {format_bytes(size)}, and "
            f"{format_bytes(max(room, 0))} can be used. Delete something, or ask an admin for more space."
        )
