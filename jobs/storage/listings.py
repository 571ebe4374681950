"""Reading a job's results in order to copy them, while the job may be changing them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

from jobs.storage.volumes import Entry, Volume, quoted
from runyard.errors import RunyardError

# In one archive, import or copy. It bounds the memory that their lists take.
MAX_FILES = 1_000_000
MAX_NAMED = 5


@dataclass
class Listing:
    volume: Volume
    files: dict[str, Entry] = field(default_factory=dict)  # by their path in the copy
    broken_links: list[str] = field(default_factory=list)  # those that lead outside or to nothing
    uncopyable: list[str] = field(default_factory=list)  # pipes, sockets, and links that loop

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.files.values())

    @contextmanager
    def open(self, entry: Entry) -> Iterator[BinaryIO]:
        with _reading(entry.path):
            file = self.volume.open(entry.path)
        with file:
            yield file


def listing(volume: Volume, path: str, check: Callable[[], None] = lambda: None) -> Listing:
    """Everything at or under a path. Links that stay inside count as their targets. `check` may raise."""
    found = Listing(volume)
    with _reading(path):
        top = volume.entry(path)
    skipped = len(top.path.removesuffix(top.name) if top.kind == "file" else path and f"{path}/")
    pending: list[tuple[Entry, tuple[str, ...]]] = [(top, ())]
    seen = 0
    while pending:
        check()
        entry, folders_above = pending.pop()
        if (seen := seen + 1) > MAX_FILES:
            raise RunyardError(f"This is more than {MAX_FILES:,} files and folders. Choose a part of them.")
        if entry.kind == "file":
            found.files[entry.path[skipped:]] = entry
        elif entry.kind == "other":
            (found.broken_links if entry.is_link else found.uncopyable).append(entry.path)
        elif (real := os.path.realpath(volume.root / entry.path)) in folders_above:
            found.uncopyable.append(entry.path)
        else:
            with _reading(entry.path):
                children = volume.entries(entry.path)
            pending.extend((child, (*folders_above, real)) for child in reversed(children))
    return found


def left_out(paths: list[str]) -> str:
    if not paths:
        return ""
    more = f" and {len(paths) - MAX_NAMED:,} more" if paths[MAX_NAMED:] else ""
    names = ", ".join(map(quoted, paths[:MAX_NAMED]))
    return f"Left out, as special files or links that cannot be followed: {names}{more}."


def changed(path: str) -> RunyardError:
    return RunyardError(f"The job changed or deleted {quoted(path)} while it was being copied.")


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise RunyardError(f"The job made {quoted(path or '.')} unreadable.") from None
    except OSError:
        raise RunyardError(
            f"{quoted(path or '.')} was deleted from the results before it was copied."
        ) from None
