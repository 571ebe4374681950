"""How far a job is, and how long the rest should take at its recent pace."""

import time
from collections import deque
from collections.abc import Callable

from training.supervisor.curves.points import MAX_STEP
from training.supervisor.records import Events

_SOURCES = ("track", "trainer", "printed")
_REPORT_SECONDS = 1.0
# In reports. Long enough to hold some evaluations and checkpoints, which are part of the pace.
_WINDOW = 900


class Progress:
    def __init__(self, events: Events, clock: Callable[[], float] = time.monotonic) -> None:
        self._events, self._clock = events, clock
        self._source, self._total = _SOURCES[-1], 0
        self._past: deque[tuple[float, int]] = deque(maxlen=_WINDOW)
        self._unreported: tuple[float, int] | None = None
        self._reported_at = -_REPORT_SECONDS

    def note(self, source: str, step: int, total: int) -> None:
        is_outranked = _SOURCES.index(source) > _SOURCES.index(self._source)
        if is_outranked or not 0 <= step <= total <= MAX_STEP or not total:
            return
        if (source, total) != (self._source, self._total) or (self._past and step < self._past[-1][1]):
            self._past.clear()
        self._source, self._total, self._unreported = source, total, (self._clock(), step)

    def flush(self, at_once: bool = False) -> bool:
        """Says whether the job has moved on."""
        if not self._unreported or not (at_once or self._clock() - self._reported_at >= _REPORT_SECONDS):
            return False
        has_moved = not self._past or self._past[-1][1] != self._unreported[1]
        self._past.append(self._unreported)
        self._unreported, self._reported_at = None, self._clock()
        (began, first), (now, step) = self._past[0], self._past[-1]
        left = round((self._total - step) * (now - began) / (step - first), 1) if step > first else None
        self._events.add("progress", step=step, total=self._total, seconds_left=left)
        return has_moved
