"""Find what a job wrote into its copy of its code, which is removed when the job ends."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

_NOT_WORK = {".git", "__pycache__", ".ipynb_checkpoints", ".pytest_cache", ".cache", "node_modules"}


class CodeChanges:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._before = set(self._files())

    def paths(self) -> list[str]:
        """Relative to the folder. Call it once the job's processes are gone."""
        return sorted(path for path, *_ in set(self._files()) - self._before)

    def _files(self) -> Iterator[tuple[str, int, int]]:
        for parent, folders, names in os.walk(self.folder):
            if "pyvenv.cfg" in names:
                folders.clear()
                continue
            folders[:] = set(folders) - _NOT_WORK
            for name in names:
                with suppress(OSError):
                    if stat.S_ISREG((found := os.lstat(path := f"{parent}/{name}")).st_mode):
                        yield path[len(self.folder) + 1 :], found.st_mtime_ns, found.st_size
