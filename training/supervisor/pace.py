"""When a job makes steps, and what else its time goes on. The server draws the conclusions."""

import os
import statistics
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from training.supervisor import idleness
from training.supervisor.stacks import Frame, activity_of

_GAPS_KEPT = 200
# Older looks count half each time that a rank has had this many.
_MAX_LOOKS = 720
# A checkpoint is reported some time after it was written.
_STEPS_KEPT = 4096


class Pace:
    """A step is any new point or progress, so that an evaluation that reports counts as life."""

    def __init__(self, is_first_replica: bool, clock: Callable[[], float] = time.time) -> None:
        self._is_first_replica, self._clock = is_first_replica, clock
        self._steps, self._first_at = 0, 0.0
        self._times: deque[float] = deque(maxlen=_STEPS_KEPT)
        self._gaps: deque[float] = deque(maxlen=_GAPS_KEPT)
        self._observed_at = self._stirred_at = clock()
        self._log_bytes = 0
        self._idle_seconds = self._checkpoint_seconds = 0.0
        self._activities: dict[int, Counter[str]] = defaultdict(Counter)

    def note_steps(self, count: int) -> None:
        now = self._clock()
        if self._times:
            self._gaps.append(now - self._times[-1])
        self._times.append(now)
        if not self._first_at:  # all before it was set-up
            self._first_at, self._idle_seconds = now, 0
        self._steps += count

    def note_checkpoint(self, path: str) -> None:
        """From its files' times. A large first file took time too, which began at the step before."""
        with suppress(OSError, ValueError):
            paths = [f"{path}/{name}" for name in os.listdir(path)[:1000]] if os.path.isdir(path) else [path]
            files = sorted((found.st_mtime, found.st_size) for found in map(os.lstat, paths))
            (began, first_size), (ended, _) = min(files), max(files)
            if ended > self._first_at > 0:  # or it is an earlier attempt's
                if first_size > sum(size for _, size in files) / 10:
                    began = max((each for each in tuple(self._times) if each <= began), default=began)
                self._checkpoint_seconds += ended - began

    def observe(self, readings: idleness.Readings, log_bytes: int) -> None:
        now = self._clock()
        has_stepped = bool(self._times) and self._times[-1] > self._observed_at
        if not has_stepped and idleness.load(readings) < 1:
            self._idle_seconds += now - self._observed_at
        if log_bytes != self._log_bytes or idleness.has_traffic(readings):
            self._stirred_at = now
        self._observed_at, self._log_bytes = now, log_bytes

    def note_stacks(self, stacks: Mapping[int, list[Frame]]) -> None:
        """Between steps no rank is slow, whatever it does, so all count as waiting."""
        gaps = tuple(self._gaps)
        usual = max(1, 3 * statistics.median(gaps)) if gaps else 0
        pauses = self._clock() - self._times[-1] > usual if self._times else self._is_first_replica
        for rank, frames in stacks.items():
            own = self._activities[rank]
            own["waiting" if pauses else activity_of(frames)] += 1
            if own.total() >= _MAX_LOOKS:
                self._activities[rank] = Counter({word: count // 2 for word, count in own.items()})

    def report(self, last_heard: Mapping[int, int]) -> dict[str, Any]:
        """`last_heard` has where in the log each rank's output ends."""
        return {
            "steps": self._steps,
            "first_step_at": self._first_at or None,
            "last_step_at": self._times[-1] if self._times else None,
            "longest_gap": max(tuple(self._gaps), default=0),
            "stirred_at": self._stirred_at,
            "idle_seconds": round(self._idle_seconds, 2),
            "checkpoint_seconds": round(self._checkpoint_seconds, 3),
            "last_heard": {str(rank): offset for rank, offset in tuple(last_heard.items())},
            "activities": {str(rank): dict(own) for rank, own in tuple(self._activities.items())},
        }
