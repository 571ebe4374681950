"""Copies of datasets on the node's own disk. A version never changes, so a copy never goes stale."""

import hashlib
import logging
import os
import shutil
import threading
from collections.abc import Collection
from pathlib import Path

from training.supervisor.removal import remove_tree

logger = logging.getLogger(__name__)


class DatasetCache:
    """An entry is `KEY-SIZE`, and appears by rename. For one thread, which does not wait for the copying."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder, self._limit = folder, limit_bytes
        self._copying: dict[Path, threading.Thread] = {}
        folder.mkdir(exist_ok=True)
        for unfinished in folder.glob(".*"):
            remove_tree(unfinished)

    def entry(self, source: str, size: int) -> Path:
        return self._folder / f"{hashlib.sha256(source.encode()).hexdigest()[:32]}-{size}"

    def ready(self, source: str, size: int, in_use: Collection[str]) -> str | None:
        """The folder to mount, which is `source` if no copy can be made. None while one is being made."""
        entry = self.entry(source, size)
        if entry in self._copying:
            if self._copying[entry].is_alive():
                return None
            del self._copying[entry]
        elif not entry.exists() and (evicted := self._make_room(size, in_use)) is not None:
            self._copying[entry] = threading.Thread(target=_copy, args=[source, entry, evicted], daemon=True)
            self._copying[entry].start()
            return None
        if not entry.exists():
            return source
        os.utime(entry)
        return str(entry)

    def _make_room(self, size: int, in_use: Collection[str]) -> list[Path] | None:
        """Sets the least recently used aside, if that is enough."""
        entries = sorted(self._folder.glob("[!.]*-*"), key=lambda entry: entry.stat().st_mtime)
        coming = [entry for entry, thread in self._copying.items() if thread.is_alive()]
        # The jobs' own files need the disk too.
        free = shutil.disk_usage(self._folder).free // 2 - sum(map(_size, coming))
        lacking = size - min(free, self._limit - sum(map(_size, {*entries, *coming})))
        evicted = []
        for entry in entries:
            if lacking > 0 and str(entry) not in in_use:
                evicted.append(entry)
                lacking -= _size(entry)
        if lacking > 0:
            return None
        return [entry.rename(entry.with_name(f".old-{os.urandom(8).hex()}")) for entry in evicted]


def _size(entry: Path) -> int:
    return int(entry.name.rpartition("-")[2])


def _copy(source: str, entry: Path, evicted: list[Path]) -> None:
    for old in evicted:
        remove_tree(old)
    draft = entry.with_name(f".{entry.name}")
    try:
        shutil.copytree(source, draft, symlinks=True, copy_function=_copy_to_disk)
        draft.rename(entry)
    except OSError as error:
        logger.warning("%s could not be cached, so jobs read it where it is: %s", source, error)
        remove_tree(draft)


def _copy_to_disk(source: str, target: str) -> None:
    shutil.copy2(source, target)
    with open(target, "rb") as file:
        os.fsync(file.fileno())  # or a power cut could leave a whole-looking copy of empty files
