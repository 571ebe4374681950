"""Turn the event files that a job writes into points. Each folder that holds some is a run."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from training.supervisor.curves.event_file import Entry, EventFile
from training.supervisor.curves.folders import Found
from training.supervisor.curves.points import MAX_NAME_LENGTH, Points
from training.supervisor.job_files import JobFiles
from training.supervisor.records import Events

MAX_FILES = 1000
_LATEST_TIME = 2**33
# The Trainer's dumps of its settings, which are not generated text.
_SETTINGS = ("args", "model_config")


@dataclass
class _Followed:
    path: str
    run: str
    # As the last search saw it.
    size: int
    reader: EventFile = field(default_factory=EventFile)
    grew_at: float = 0.0


class TensorBoard:
    def __init__(self, files: JobFiles, points: Points, events: Events) -> None:
        self._files, self._points, self._events = files, points, events
        self._followed: dict[str, _Followed] = {}
        self._paths: dict[tuple[int, int], str] = {}
        # For each run and tag, the file that supplies it and the time of its last point.
        self._writers: dict[tuple[str, str], tuple[_Followed, float]] = {}

    def knows_name(self, name: str) -> bool:
        return any(os.path.basename(path) == name for path in self._followed)

    def follow(self, found: Iterable[Found]) -> None:
        # A name begins with the time at which its file was opened.
        for each in sorted(found, key=lambda each: each.name):
            identity = (each.status.st_dev, each.status.st_ino)
            if each.path not in self._followed and (twin := self._twin(identity, each)):
                if not self._files.kind(twin.path):  # its folder was renamed
                    del self._followed[twin.path]
                    twin.path = self._paths[identity] = each.path
                    self._followed[each.path] = twin
            elif followed := self._followed.get(each.path):
                followed.size = each.status.st_size
            elif len(self._followed) >= MAX_FILES:
                self._events.skipped("event files", f"At most {MAX_FILES:,} event files are read", each.path)
            else:
                self._paths[identity] = each.path
                self._followed[each.path] = _Followed(each.path, _run_of(each.path), each.status.st_size)

    def read(self, every_file: bool = False) -> bool:
        """Take a bounded turn, and say whether there may be more. Older files are finished first."""
        now = time.monotonic()
        for followed in self._followed.values():
            reader = followed.reader
            # A file that has been quiet waits for the next search to see it grow.
            if not (every_file or followed.size != reader.offset or now - followed.grew_at < 60):
                continue
            before = reader.offset
            with suppress(OSError), self._files.opened(followed.path) as descriptor:
                size = os.fstat(descriptor).st_size
                if size < before:  # written anew
                    reader = followed.reader = EventFile()
                for entry in reader.read(descriptor) if size > reader.offset else ():
                    self._take(followed, entry)
                if reader.damaged:
                    problem = "is damaged. What can be read of it is shown, as for any others like it."
                    self._events.notice("event file", f"The event file {followed.path} {problem}")
                if reader.offset != before:
                    followed.grew_at = now
                    if reader.offset < size:
                        return True
        return False

    def _twin(self, identity: tuple[int, int], found: Found) -> _Followed | None:
        """The same file under another path. A deleted file's inode may be reused, so the name must match."""
        twin = self._followed.get(self._paths.get(identity, ""))
        return twin if twin and os.path.basename(twin.path) == found.name else None

    def _take(self, followed: _Followed, entry: Entry) -> None:
        if entry.value is None:
            return
        written = entry.time if 0 < entry.time < _LATEST_TIME else time.time()
        writer, last_written = self._writers.get((followed.run, entry.tag), (followed, 0.0))
        if writer is not followed and (followed.reader.opened_at or 0) < last_written:
            return  # two files at once are two ranks; a file that was opened later is a restart
        if isinstance(entry.value, str):
            if (name := entry.tag.removesuffix("/text_summary")) not in _SETTINGS:
                self._points.add_text(name, entry.step, written, entry.value)
        elif column := self._points.column("tensorboard", entry.tag, followed.run):
            self._writers[followed.run, entry.tag] = (followed, written)
            self._points.add(column, entry.step, written, entry.value)


def _run_of(path: str) -> str:
    folder = "".join(each if each.isprintable() else "?" for each in os.path.dirname(path))
    return folder[-MAX_NAME_LENGTH:]
