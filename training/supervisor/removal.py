"""Remove folders that a job has written to."""

import os
import shutil
import stat
from contextlib import suppress


def remove_tree(top: str | os.PathLike[str]) -> None:
    shutil.rmtree(top, ignore_errors=True)
    if os.path.exists(top):
        with suppress(OSError):
            os.chmod(top, 0o700)
        _unlock_folders(top)
        shutil.rmtree(top, ignore_errors=True)


def _unlock_folders(top: str | os.PathLike[str]) -> None:
    """Undo any chmod by the job that would stop its files from being removed."""
    for parent, names, _ in os.walk(top):
        for name in names:
            with suppress(OSError):
                if stat.S_ISDIR(os.lstat(path := os.path.join(parent, name)).st_mode):
                    os.chmod(path, 0o700)
