"""Guess which file a mistyped path meant."""

import difflib
import os
import stat
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from training.supervisor.job_files import JobFiles

_MAX_FOLDERS, _MAX_FILES = 300, 5000


def near_match(files: JobFiles, path: str, roots: Iterable[str]) -> str | None:
    """A file of the same name in another folder, or else one whose name is nearly the same."""
    found: list[str] = []
    queue = deque(dict.fromkeys([os.path.dirname(path), *roots]))
    for _ in range(_MAX_FOLDERS):
        if not queue or len(found) > _MAX_FILES:
            break
        folder = queue.popleft()
        with suppress(OSError):
            for name, entry in files.entries(folder):
                if stat.S_ISREG(entry.st_mode):
                    found.append(f"{folder}/{name}")
                elif stat.S_ISDIR(entry.st_mode) and not name.startswith((".", "__pycache__")):
                    queue.append(f"{folder}/{name}")
    best = difflib.get_close_matches(_stem(path), set(map(_stem, found)), n=1, cutoff=0.75)
    alike = [each for each in found if _stem(each) in best]
    return max(alike, key=lambda each: difflib.SequenceMatcher(None, each, path).ratio(), default=None)


def _stem(path: str) -> str:
    """With their endings, main.py would pass for train.py."""
    return os.path.splitext(os.path.basename(path))[0].lower()
