"""Copy a job's files into a folder that a job may have prepared: no link is followed on that side."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from training.supervisor.paths import is_within

_CHUNK_BYTES = 1 << 20


@contextmanager
def subfolder(parent: int, path: str) -> Iterator[int]:
    """Made where it is missing."""
    descriptor = os.dup(parent)
    try:
        for name in filter(None, path.split("/")):
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=descriptor)
            inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def replacing(folder: int, name: str) -> Iterator[str]:
    """The name of a draft to make in the folder, which then takes the place of `name`."""
    draft = f".copying-{os.urandom(4).hex()}"
    try:
        yield draft
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(OSError):
            os.unlink(draft, dir_fd=folder)


def take_file(source: int, doomed: str, folder: int, name: str) -> bool:
    """Link a file that lies in a folder about to be removed, which takes no room. False for any other."""
    opened, found = f"/proc/self/fd/{source}", os.fstat(source)
    with suppress(OSError):
        if stat.S_ISREG(found.st_mode) and is_within(os.readlink(opened), doomed):
            os.fchmod(source, _plain_mode(found))
            os.link(opened, name, dst_dir_fd=folder)
            return True
    return False


def copy_file(source: int, folder: int, name: str) -> None:
    found = os.fstat(source)
    if not stat.S_ISREG(found.st_mode):
        raise OSError(0, "It is not an ordinary file")
    with replacing(folder, name) as draft:
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, _plain_mode(found)
        with open(os.open(draft, flags, mode, dir_fd=folder), "wb") as copy:
            while chunk := os.read(source, _CHUNK_BYTES):
                copy.write(chunk)
            copy.flush()
            os.utime(copy.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))


def _plain_mode(found: os.stat_result) -> int:
    return found.st_mode & 0o755 | 0o600
