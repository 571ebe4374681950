"""Keep files and new jobs from taking the last of the disk, which the database and running jobs need.

Nothing stops a running job from taking it. For that case the *ballast* holds some room, and gives it up
bit by bit, so that the database can still record that someone deletes something.
"""

import errno
import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from jobs import home
from runyard.errors import Conflict, DiskFull
from runyard.units import format_bytes

ADVICE = "Delete something, or ask an admin for more space."
_MAX_BALLAST_BYTES = 32 << 20
# A few of the database's transactions fit in this.
_WORKING_BYTES = 1 << 20


def require_room(folder: Path, size: int) -> None:
    try:
        room = shutil.disk_usage(folder).free - settings.RUNYARD_DISK_RESERVE
    except FileNotFoundError:
        raise Conflict("What these files were being written to has been deleted.") from None
    if size > room:
        raise DiskFull(
            f"The server's disk is full: what is left to store needs at least {format_bytes(size)}, and "
            f"{format_bytes(max(room, 0))} can be used. {ADVICE}"
        )


def room_for_jobs() -> int:
    """The folder of their logs and results may be a link to another disk."""
    jobs = home.current().jobs
    return min(_free_bytes(), shutil.disk_usage(jobs).free) if jobs.exists() else _free_bytes()


def shortage() -> str:
    """Why no job starts. Empty while there is room."""
    with suppress(OSError):
        if (free := room_for_jobs()) < settings.RUNYARD_DISK_RESERVE:
            return (
                f"The server's disk is full, with {format_bytes(free)} left. "
                f"No job starts until {format_bytes(settings.RUNYARD_DISK_RESERVE)} are free. {ADVICE}"
            )
    return ""


def require_room_to_start() -> None:
    """With no room the trial job would fail, and the server would take it that there is no sandbox."""
    trim_ballast()
    if _free_bytes() < _WORKING_BYTES:
        raise DiskFull(f"The disk of {home.current().root} is full. Free some space, and start again.")


def trim_ballast() -> None:
    whole = min(_MAX_BALLAST_BYTES, settings.RUNYARD_DISK_RESERVE // 8)
    path = home.current().ballast
    with suppress(OSError):
        free, held = _free_bytes(), path.stat().st_size if path.exists() else 0
        if held and free < _WORKING_BYTES:
            os.truncate(path, max(0, held - 2 * _WORKING_BYTES))
        elif held < whole and free > settings.RUNYARD_DISK_RESERVE + whole:
            with path.open("ab") as file:
                # Unlike zeros, these take their room on a file system that compresses too.
                file.write(os.urandom(min(whole - held, 4 * _WORKING_BYTES)))


def is_lack_of_room(error: BaseException | None) -> bool:
    cause = error and error.__cause__  # Django wraps the driver's error
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _free_bytes() -> int:
    return shutil.disk_usage(home.current().root).free
