"""Every source of one replica's curves, behind the few calls that the supervisor makes."""

import os
import threading
import time
from collections.abc import Callable
from typing import Any

from training.supervisor.curves.metrics_file import MetricsFile
from training.supervisor.curves.points import Points
from training.supervisor.curves.printed import Printed
from training.supervisor.curves.progress import Progress
from training.supervisor.curves.watched_files import WatchedFiles
from training.supervisor.outputs import Outputs
from training.supervisor.records import Events

_HUNG_SECONDS = 30
# An ended job holds its GPUs for as long as this goes on.
_LAST_READ_SECONDS = 60


class Sources:
    """Make it between set-up and the job's start."""

    def __init__(
        self,
        outputs: Outputs,
        metrics_path: str,
        events: Events,
        on_checkpoint: Callable[[str, int, float], None],
    ) -> None:
        launch, self._events = outputs.launch, events
        self._points, self._progress = Points(events), Progress(events)
        self._file = MetricsFile(metrics_path, events, self._points, self._progress, on_checkpoint)
        # A recipe has told `track` all that it prints.
        guesses = "printed" not in launch.metrics.ignore and not launch.module
        self._printed = Printed(self._points, self._progress, events, launch.metrics.patterns, guesses)
        os.utime(metrics_path)
        self._watched = WatchedFiles(launch, outputs, self._points, events, os.stat(metrics_path).st_ctime_ns)
        self._watching = threading.Lock()
        self._ended = False
        self.on_steps: Callable[[int], None] = lambda count: None

    def read_metrics_file(self) -> bool:
        """Says whether there may be more."""
        return self._file.read()

    def take_settled(self, record: dict[str, Any]) -> None:
        self._file.links.find_in(record["text"])
        self._printed.take(record["text"], record["time"], record["rank"])

    def take_open(self, lines: list[dict[str, Any]]) -> None:
        self._printed.take_bars([(line["text"], line["time"], line["rank"]) for line in lines])

    def flush(self) -> None:
        if steps := max(self._points.flush(), self._progress.flush(at_once=self._ended)):
            self.on_steps(steps)

    def search_files(self) -> None:
        """For another thread, like `read_files`: a file system may hang."""
        with self._watching:
            if not self._ended:
                self._watched.search()

    def read_files(self) -> None:
        more = True
        while more:
            with self._watching:
                more = not self._ended and self._watched.read()

    def close(self) -> None:
        """Call once the job's processes are gone."""
        self._ended = True
        self._file.close()
        self._finish_files(lambda: self._watched.search(ended=True))

    def read_collected(self) -> None:
        """Call once the outputs have been copied into the results."""
        self._finish_files(self._watched.search_collected)

    def _finish_files(self, search: Callable[[], None]) -> None:
        if self._watching.acquire(timeout=_HUNG_SECONDS):
            try:
                search()
                deadline = time.monotonic() + _LAST_READ_SECONDS
                while self._watched.read(every_file=True):
                    self.flush()
                    self._events.flush()
                    if time.monotonic() > deadline:
                        self._events.notice(
                            "unread", "The job ended before all of its event files were read."
                        )
                        break
            finally:
                self._watching.release()
        self.flush()
