"""The folders in which a job may write event files and traces, and what is done with each."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from training.supervisor import copying
from training.supervisor.curves import folders
from training.supervisor.curves.folders import Found
from training.supervisor.curves.points import Points
from training.supervisor.curves.tensorboard import TensorBoard
from training.supervisor.launch import CODE_VARIABLE, Launch
from training.supervisor.outputs import Outputs
from training.supervisor.paths import is_within, rebase
from training.supervisor.records import Events

TRACES_FOLDER = "traces"
_MAX_TRACES = 100


class WatchedFiles:
    """Paths are as the job sees them. `began_ns` is the end of set-up, by the file system's clock."""

    def __init__(
        self, launch: Launch, outputs: Outputs, points: Points, events: Events, began_ns: int
    ) -> None:
        self._launch, self._events = launch, events
        self._files, self._results = outputs.job_files(), outputs.seen(launch.results.target)
        self._tensorboard = TensorBoard(self._files, points, events)
        self._named = [outputs.seen(folder) for folder in launch.metrics.folders]
        # Most scripts write beside themselves.
        code = [outputs.seen(mount.target) for mount in launch.mounts if mount.variable == CODE_VARIABLE]
        self._usual = [self._results, *outputs.places(), *code]
        # Replicas share the results, and a recipe has told `track` all that its event files hold.
        if launch.replica or launch.module:
            self._usual = []
        self._wants_events = "tensorboard" not in launch.metrics.ignore
        self._began_ns = began_ns
        self._last_seen: dict[str, tuple[int, int]] = {}
        self._handled: dict[str, tuple[int, int]] = {}
        self._copied: set[str] = set()
        for folder in self._named:
            if not self._files.mount_of(folder):
                events.notice(
                    f"folder {folder}",
                    f"The metrics folder {folder} lies in none of the job's mounts, so it cannot be read.",
                )

    def search(self, ended: bool = False) -> None:
        if self._wants_events:
            usual = filter(self._is_new, self._search(self._usual, folders.is_event_file))
            self._tensorboard.follow([*usual, *self._search(self._named, folders.is_event_file)])
        for found in self._search(self._named, folders.is_json):
            if not is_within(found.path, self._results):
                self._copy_if_trace(found, ended)

    def search_collected(self) -> None:
        """Outputs that were out of sight inside a container have now reached the results."""
        if self._wants_events and self._usual and self._launch.image:
            collected = filter(self._is_new, self._search([self._results], folders.is_event_file))
            self._tensorboard.follow(
                each for each in collected if not self._tensorboard.knows_name(each.name)
            )

    def read(self, every_file: bool = False) -> bool:
        return self._tensorboard.read(every_file)

    def _search(self, tops: list[str], is_wanted: Callable[[str], bool]) -> Iterator[Found]:
        for top in tops:
            with suppress(OSError):
                yield from folders.search(self._files, self._files.resolve(top), is_wanted)

    def _is_new(self, found: Found) -> bool:
        """Not an earlier attempt's, nor one that came with the code."""
        return found.status.st_ctime_ns >= self._began_ns

    def _copy_if_trace(self, found: Found, ended: bool) -> None:
        """Into the results, where the job's page finds it for as long as they are kept."""
        still, self._last_seen[found.path] = self._last_seen.get(found.path) == found.stamp, found.stamp
        if self._handled.get(found.path) == found.stamp or not (still or ended):
            return
        self._handled[found.path] = found.stamp
        if not folders.is_trace(self._files, found.path):
            return
        if found.path not in self._copied and len(self._copied) >= _MAX_TRACES:
            self._events.skipped("traces", f"At most {_MAX_TRACES} traces are copied", found.path)
            return
        self._copied.add(found.path)
        top = next((folder for folder in self._named if is_within(found.path, folder)), "/")
        place = rebase(os.path.dirname(found.path), top, f"{TRACES_FOLDER}/{os.path.basename(top)}")
        try:
            with (
                self._files.opened(found.path) as source,
                self._files.opened(self._results) as results,
                copying.subfolder(results, place) as folder,
            ):
                copying.copy_file(source, folder, found.name)
        except OSError as error:
            self._events.notice("trace", f"The trace {found.path} could not be copied: {error.strerror}.")
