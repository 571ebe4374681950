"""Run the supervisor's work beside the job, so that no fault or hang in it reaches the job."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from training.supervisor.records import Events


class Chores:
    def __init__(self, events: Events) -> None:
        self._events = events
        self._finished = threading.Event()

    def finish(self) -> None:
        """No task is repeated after this. One that is under way is not waited for."""
        self._finished.set()

    def repeat(self, activity: str, task: Callable[[], None], budget: float = 1, every: float = 1) -> None:
        """Run a task on a thread: a driver or a filesystem that hangs must not block output."""

        def loop() -> None:
            pause = every
            while not self._finished.wait(pause):
                began, used = time.monotonic(), time.thread_time()
                with self.survived(activity):
                    task()
                pause = max(
                    0.1, every - (time.monotonic() - began), min(30, (time.thread_time() - used) / budget)
                )

        threading.Thread(target=loop, daemon=True).start()

    @contextmanager
    def survived(self, activity: str) -> Iterator[None]:
        """The job dies with its supervisor, and no fault in watching it is worth that."""
        try:
            yield
        except Exception as error:
            self._events.notice(activity, f"{activity} failed: {error!r}")

    def surviving(self, activity: str, listener: Callable[[Any], None]) -> Callable[[Any], None]:
        def listen(news: Any) -> None:
            with self.survived(activity):
                listener(news)

        return listen
