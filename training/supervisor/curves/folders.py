"""Find event files and profiler traces among a job's files."""

import os
import re
import stat
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from training.supervisor.job_files import JobFiles

_DEPTH = 8
# Bounds on a search, for results that hold a million samples.
_MAX_FOLDERS, _MAX_ENTRIES = 2000, 5000
_BARREN = re.compile(r"\..*|__pycache__|site-packages|node_modules|checkpoint-[0-9]+")
_OPENING_BYTES = 1 << 14
_IN_A_TRACE = re.compile(rb'"(?:traceEvents|deviceProperties|distributedInfo)"\s*:|"ph"\s*:\s*"[XM]"')


class Found(NamedTuple):
    path: str
    status: os.stat_result

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def stamp(self) -> tuple[int, int]:
        return self.status.st_size, self.status.st_mtime_ns


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.endswith(".profile-empty")


def is_json(name: str) -> bool:
    return name.lower().endswith((".json", ".json.gz")) and not is_event_file(name)


def is_trace(files: JobFiles, path: str) -> bool:
    """Scripts name their traces as they like, so the opening decides."""
    with suppress(OSError, zlib.error):
        opening = files.read(path, _OPENING_BYTES)
        if opening.startswith(b"\x1f\x8b"):
            opening = zlib.decompressobj(wbits=31).decompress(opening, _OPENING_BYTES)
        return bool(_IN_A_TRACE.search(opening.replace(b"\0", b"")))  # UTF-16 too
    return False


def search(files: JobFiles, top: str, is_wanted: Callable[[str], bool]) -> Iterator[Found]:
    """Under a resolved folder, nearest first. No link is followed."""
    queue = deque([(top, 0)])
    for _ in range(_MAX_FOLDERS):
        if not queue:
            return
        folder, depth = queue.popleft()
        found = []
        with suppress(OSError), files.opened(folder) as descriptor, os.scandir(descriptor) as entries:
            for _, entry in zip(range(_MAX_ENTRIES), entries, strict=False):
                if entry.is_dir(follow_symlinks=False):
                    if depth < _DEPTH and len(queue) < _MAX_FOLDERS and not _BARREN.fullmatch(entry.name):
                        queue.append((os.path.join(folder, entry.name), depth + 1))
                # A dot marks a copy that is under way.
                elif is_wanted(entry.name) and not entry.name.startswith("."):
                    with suppress(FileNotFoundError):
                        if stat.S_ISREG((status := entry.stat(follow_symlinks=False)).st_mode):
                            found.append(Found(os.path.join(folder, entry.name), status))
        yield from found
