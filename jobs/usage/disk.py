"""Add up the disk space under folders whose contents jobs control, and change as we look."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

# Each level holds a descriptor open.
MAX_DEPTH = 128
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Deleted since it was listed, or swapped for a file or link.
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Tally:
    """A file counts once, however many names it has, and so does a folder that was measured by itself."""

    def __init__(self) -> None:
        self.unread_folders = 0
        self._counted: set[int] = set()

    def measure(self, root: Path) -> int:
        """The bytes that files under `root` take on disk, without those counted before."""
        return self._folder(os.fspath(root), None, 0)

    def _folder(self, name: str, parent: int | None, depth: int) -> int:
        if depth > MAX_DEPTH:
            self.unread_folders += 1
            return 0
        try:
            # By descriptor, since a job can swap any part of a path for a symlink.
            folder = os.open(name, _FOLDER_FLAGS, dir_fd=parent)
        except OSError as error:
            self.unread_folders += error.errno not in _GONE
            return 0
        size, subfolders = 0, []
        try:
            if (identity := _identity(os.fstat(folder))) in self._counted:
                return 0
            if parent is None:
                self._counted.add(identity)
            with os.scandir(folder) as children:
                for child in children:
                    with suppress(FileNotFoundError):
                        status = child.stat(follow_symlinks=False)
                        if stat.S_ISDIR(status.st_mode):
                            subfolders.append(child.name)
                        else:
                            size += self._file(status)
            size += sum(self._folder(subfolder, folder, depth + 1) for subfolder in subfolders)
        except OSError as error:
            self.unread_folders += error.errno not in _GONE
        finally:
            os.close(folder)
        return size

    def _file(self, status: os.stat_result) -> int:
        if status.st_nlink > 1:  # the others cannot come up again, so they need no memory
            if (identity := _identity(status)) in self._counted:
                return 0
            self._counted.add(identity)
        return status.st_blocks * 512


def _identity(status: os.stat_result) -> int:
    return status.st_dev << 64 | status.st_ino  # a third of a tuple's memory
