"""Give each line of one printed series its step, and tell what is new from what another rank repeats."""

from collections import deque
from typing import NamedTuple

from training.supervisor.curves.points import MAX_STEP, MIN_STEP

# Ranks that share a pipe print a step within this long of each other.
ECHO_SECONDS = 1.0
_RECENT_STEPS = 8


class Sighting(NamedTuple):
    step: int
    total: int | None
    epoch: int | None
    value: float
    time: float
    is_bar: bool


class Count:
    def __init__(self) -> None:
        self._offset = self._first = 0
        self._recent: deque[Sighting] = deque(maxlen=_RECENT_STEPS)

    def step_of(self, seen: Sighting) -> int | None:
        """None for a line that adds nothing to this series."""
        if not self._recent:
            self._first = seen.step
        elif self._is_repeat(seen) or self._is_another_loop(seen):
            return None
        elif self._begins_a_pass(seen):
            last = self._recent[-1]
            self._offset += last.total or last.step + (seen.step == 0)
            self._recent.clear()
        self._recent.append(seen)
        return max(MIN_STEP, min(self._offset + seen.step, MAX_STEP))

    def _is_repeat(self, seen: Sighting) -> bool:
        last = self._recent[-1]
        if seen.is_bar:
            return (seen.epoch, seen.step) == (last.epoch, last.step)
        if (seen.epoch or 0) < (last.epoch or 0):
            return seen.time - last.time < ECHO_SECONDS
        # Ranks that wait for each other are at most a step apart. Their values may differ.
        return any(
            (earlier.epoch, earlier.step) == (seen.epoch, seen.step)
            and (earlier.value == seen.value or (back < 2 and seen.time - earlier.time < ECHO_SECONDS))
            for back, earlier in enumerate(reversed(self._recent))
        )

    def _is_another_loop(self, seen: Sighting) -> bool:
        """A shorter count in the middle of this one, as of an evaluation that does not say what it is."""
        last = self._recent[-1]
        return bool(seen.total and last.total and seen.total < last.total and last.step < 0.9 * last.total)

    def _begins_a_pass(self, seen: Sighting) -> bool:
        """Many scripts count from the top in each epoch. To any other earlier step, the run has gone back."""
        last = self._recent[-1]
        if (seen.epoch or 0) > (last.epoch or 0):
            return seen.step <= last.step
        return seen.step < last.step and (seen.is_bar or seen.step <= self._first)
