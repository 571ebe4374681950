"""The checksum of a stored file. It is noted on the file, so that a large one is read only once."""

import os
import time
from contextlib import suppress
from typing import BinaryIO

from runyard.files.checksums import DEFAULT, PATTERN, Checksum

_ATTRIBUTE = "user.runyard.checksum"
_HAS_ATTRIBUTES = hasattr(os, "getxattr")
# Smaller files are read in about the time that a note takes, and a note can cost a block of the disk.
_WORTH_NOTING_BYTES = 64 << 10
# A write leaves a file's time as it is within a tick of the clock, or through a memory map until its flush.
_SETTLED_SECONDS = 60


def checksum_of(file: BinaryIO, status: os.stat_result, like: str = DEFAULT, note: bool = True) -> str:
    """Of the file as `status` found it; a job may have appended since."""
    noted = _noted(file, status)
    if noted.partition(":")[0] == like.partition(":")[0]:
        return noted
    is_settled = time.time() - status.st_mtime > _SETTLED_SECONDS
    checksum = str(Checksum(like).add_file(file, status.st_size))
    if note and is_settled and checksum.startswith(DEFAULT):
        note_checksum(file, status, checksum)
    return checksum


def note_checksum(file: BinaryIO, status: os.stat_result, checksum: str) -> None:
    if _HAS_ATTRIBUTES and status.st_size >= _WORTH_NOTING_BYTES:
        with suppress(OSError):  # not every file system keeps notes
            os.setxattr(file.fileno(), _ATTRIBUTE, f"{_stamp(status)} {checksum}".encode())


def _noted(file: BinaryIO, status: os.stat_result) -> str:
    if _HAS_ATTRIBUTES and status.st_size >= _WORTH_NOTING_BYTES:
        with suppress(OSError):
            stamp, _, checksum = os.getxattr(file.fileno(), _ATTRIBUTE).decode("latin-1").partition(" ")
            if stamp == _stamp(status) and PATTERN.fullmatch(checksum):
                return checksum
    return ""


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns}/{status.st_size}"
