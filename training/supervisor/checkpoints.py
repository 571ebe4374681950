"""Report each complete checkpoint once: those announced, and `checkpoint-N` folders in the results.

A folder is complete when it holds a file that its writer saves last. A folder from an unknown
writer is complete when that writer has evidently moved on: it began a later checkpoint beside it,
or the job succeeded. Mere quiet proves nothing, since a stalled or killed writer is quiet too.
"""

import json
import os
import re
import stat
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from training.supervisor.launch import Launch
from training.supervisor.paths import is_within, rebase
from training.supervisor.records import Events

_NAME = re.compile(r"checkpoint-([0-9]{1,18})")
_DEPTH = 3
# Bounds on a scan, for results that hold a million samples.
_MAX_FOLDERS, _MAX_ENTRIES = 500, 5000
_TRAINER_STATE = "trainer_state.json"
UNFINISHED = (".tmp", ".part", ".partial", ".incomplete")


class Checkpoints:
    def __init__(self, launch: Launch, events: Events, outputs: Mapping[str, str] | None = None) -> None:
        """`outputs` has the name in the results of each path that goes there."""
        self._outputs = outputs or {}
        self._launch = launch
        self._events = events
        self._began = os.stat(events.path).st_mtime
        self._lock = threading.Lock()
        # Gets the place on this machine of each one that lies in the results.
        self.on_saved: Callable[[str], None] = lambda path: None
        self._reported: set[tuple[str, int | None]] = set()
        self._last_seen: dict[str, list[tuple[str, int, float]]] = {}

    def announce(self, path: str, step: int, saved_at: float) -> None:
        """`path` is as the job sees it."""
        path = os.path.normpath(os.path.join(self._launch.workdir, path))
        results = self._launch.results
        # With no real mounts, the job may know the results by a name with the symlinks resolved.
        resolved = os.path.realpath(results.source) if self._launch.isolation == "none" else results.target
        for folder, name in ((results.target, "."), (resolved, "."), *self._outputs.items()):
            if is_within(path, folder):
                path = rebase(path, folder, name)
                break
        self._report(path, step, saved_at)

    def scan(self, *, ended: bool = False, succeeded: bool = False) -> None:
        # Replicas share the results, and each would report the same folders.
        if self._launch.replica != 0:
            return
        for siblings in numbered_folders(self._launch.results.source):
            by_trainer = _are_by_trainer(siblings)
            for index, (step, folder) in enumerate(siblings):
                path = os.path.relpath(folder, self._launch.results.source)
                if (path, None) in self._reported:
                    continue
                with suppress(OSError):
                    later = (other for _, other in siblings[index + 1 :])
                    moved_on = succeeded or any(os.lstat(other).st_mtime >= self._began for other in later)
                    if self._is_complete(folder, by_trainer, moved_on, ended):
                        # An earlier attempt's is reported again, as of this one.
                        self._report(path, step, max(os.lstat(folder).st_mtime, self._began))

    def newest(self, reported: Mapping[str, int]) -> str | None:
        """The complete one with the highest step, as the job sees it. Tells the job's owner of the choice.

        The results have the last word, since a node that was lost may have saved more than it reported.
        """
        source = self._launch.results.source
        found = {path: step for path, step in reported.items() if os.path.lexists(os.path.join(source, path))}
        unfinished = {}
        for siblings in numbered_folders(self._launch.results.source):
            by_trainer = _are_by_trainer(siblings)
            for step, folder in siblings:
                path, complete = os.path.relpath(folder, source), False
                with suppress(OSError):
                    complete = self._is_complete(folder, by_trainer, moved_on=False, ended=True)
                if complete:
                    found[path] = step
                elif path not in found:
                    unfinished[path] = step
        best = max(found, key=found.__getitem__, default=None)
        words = [
            f"Attempt {self._launch.attempt}",
            f"resumes from {best}." if best else "has no checkpoint to resume from.",
        ]
        if later := [path for path, step in unfinished.items() if not best or step > found[best]]:
            words.append(f"Passed over, because the writing was not finished: {', '.join(later[-5:])}.")
        if best or later:
            self._events.notice("resume", " ".join(words))
        return best and os.path.normpath(os.path.join(self._launch.results.target, best))

    def _report(self, path: str, step: int, saved_at: float) -> None:
        # Any other path, such as last.pt, may be saved again at a later step.
        key = (path, None if _NAME.fullmatch(os.path.basename(path)) else step)
        with self._lock:
            if key not in self._reported:
                self._reported.add(key)
                self._events.add("checkpoint", step=step, path=self._events.mask(path), time=saved_at)
                if not path.startswith("/"):
                    self.on_saved(os.path.join(self._launch.results.source, path))

    def _is_complete(self, folder: str, by_trainer: bool, moved_on: bool, ended: bool) -> bool:
        names = os.listdir(folder)
        if by_trainer or "training_args.bin" in names:
            return _is_whole_json(f"{folder}/{_TRAINER_STATE}")
        if any(name.endswith(".distcp") for name in names):
            return ".metadata" in names
        if not moved_on or not names or any(name.endswith(UNFINISHED) for name in names):
            return False
        seen = [(name, (found := os.lstat(f"{folder}/{name}")).st_size, found.st_mtime) for name in names]
        # Saving may go on in the background, so it must also have stood still since the last scan.
        still = ended or self._last_seen.get(folder) == seen
        self._last_seen[folder] = seen
        # What an earlier attempt left half written stays so, whatever this one does.
        newest = max(os.lstat(folder).st_mtime, *(changed for _, _, changed in seen))
        return still and newest >= self._began


def numbered_folders(results: str) -> Iterator[list[tuple[int, str]]]:
    """The `checkpoint-N` folders that lie beside each other, in the order of their numbers."""
    queue = deque([(results, 1)])
    for _ in range(_MAX_FOLDERS):
        if not queue:
            return
        parent, depth = queue.popleft()
        siblings = []
        with suppress(OSError), os.scandir(parent) as entries:
            for _, entry in zip(range(_MAX_ENTRIES), entries, strict=False):
                if entry.name.startswith(".") or not entry.is_dir(follow_symlinks=False):
                    continue
                if match := _NAME.fullmatch(entry.name):
                    siblings.append((int(match[1]), entry.path))
                elif depth < _DEPTH and len(queue) < _MAX_FOLDERS:
                    queue.append((entry.path, depth + 1))
        yield sorted(siblings)


def _are_by_trainer(siblings: list[tuple[int, str]]) -> bool:
    return any(os.path.lexists(f"{folder}/{_TRAINER_STATE}") for _, folder in siblings)


def _is_whole_json(path: str) -> bool:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            return False
        if found.st_size > 1 << 20:
            # The Trainer indents, so only the last brace begins a line.
            return os.pread(descriptor, 8, found.st_size - 8).rstrip().endswith(b"\n}")
        return isinstance(json.loads(os.read(descriptor, 1 << 20)), dict)
    except (ValueError, RecursionError):
        return False
    finally:
        os.close(descriptor)
