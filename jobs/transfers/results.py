"""Reading a job's results, which the job may be changing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO, cast

from jobs.runs.models import Job
from jobs.storage.volumes import Entry, Volume
from jobs.transfers.errors import quoted
from jobs.transfers.models import Transfer
from jobs.transfers.progress import Progress
from jobs.transfers.versions import MOST_FILES
from runyard.errors import Conflict, RunyardError

MOST_NAMED = 5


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


def listing(transfer: Transfer, progress: Progress) -> Listing:
    """Everything at or under the transfer's path. Links that stay inside count as what they lead to."""
    found, path = Listing(cast(Job, transfer.job).results), transfer.options["path"]
    with _reading(path):
        top = found.volume.entry(path)
    skipped = len(top.path.removesuffix(top.name) if top.kind == "file" else path and f"{path}/")
    pending: list[tuple[Entry, tuple[str, ...]]] = [(top, ())]
    seen = 0
    while pending:
        progress.check()
        entry, folders_above = pending.pop()
        if (seen := seen + 1) > MOST_FILES:
            raise RunyardError(f"This is more than {MOST_FILES:,} files and folders. Choose a part of them.")
        if entry.kind == "file":
            found.files[entry.path[skipped:]] = entry
        elif entry.kind == "other":
            (found.broken_links if entry.is_link else found.uncopyable).append(entry.path)
        elif (real := os.path.realpath(found.volume.root / entry.path)) in folders_above:
            found.uncopyable.append(entry.path)
        else:
            with _reading(entry.path):
                children = found.volume.entries(entry.path)
            pending.extend((child, (*folders_above, real)) for child in reversed(children))
    return found


def left_out(paths: list[str]) -> str:
    if not paths:
        return ""
    more = f" and {len(paths) - MOST_NAMED:,} more" if paths[MOST_NAMED:] else ""
    names = ", ".join(map(quoted, paths[:MOST_NAMED]))
    return f"Left out, as special files or links that cannot be followed: {names}{more}."


def changed(path: str) -> RunyardError:
    return RunyardError(f"The job changed or deleted {quoted(path)} while it was being copied.")


def refuse_deletion(job_id: int, **_: object) -> None:
    if transfer := Transfer.objects.unfinished().filter(job=job_id).first():
        raise Conflict(f"{transfer} is reading the results of job {job_id}. Wait for it, or cancel it.")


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
