"""Turn what a job prints into points: give each line its step, and take each value once."""

import re
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from training.supervisor.curves import printed_forms
from training.supervisor.curves.points import MAX_STEP, Points
from training.supervisor.curves.printed_forms import Line
from training.supervisor.curves.progress import Progress
from training.supervisor.records import Events

_LONGEST_LINE = 4000
# Ranks that share a pipe are never further apart than this many lines.
_RECENT_STEPS = 8
_PATTERN_CPU_SECONDS = 0.5
_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")


@dataclass
class _Count:
    """The steps of one printed series. Many scripts count from 1 again in each epoch."""

    offset: int = 0
    last: Line | None = None
    recent: deque[tuple[int | None, int]] = field(default_factory=lambda: deque(maxlen=_RECENT_STEPS))

    def step_of(self, line: Line, printed: int) -> int | None:
        """None for a step that another rank, or another frame of the bar, has already given."""
        last = self.last
        begins_again = last is not None and last.step is not None and printed <= last.step
        if last and line.is_bar and line.epoch == last.epoch:
            if printed == last.step:
                return None
        elif (line.epoch, printed) in self.recent:
            return None
        if last and begins_again:
            if line.is_bar or (line.epoch or 0) > (last.epoch or 0):
                self.offset += last.total or (last.step or 0) + (printed == 0)
            elif line.epoch != last.epoch and printed:
                return None  # a rank that is still in the epoch before
            else:
                self.offset = 0
                self.recent.clear()
        self.last = line
        self.recent.append((line.epoch, printed))
        return min(self.offset + printed, MAX_STEP)


class Printed:
    """For the main thread only, which alone can interrupt a pattern."""

    def __init__(
        self, points: Points, progress: Progress, events: Events, patterns: Sequence[str], guesses: bool
    ) -> None:
        self._points, self._progress, self._events = points, progress, events
        self._patterns, self._guesses = [re.compile(pattern) for pattern in patterns], guesses
        self._counts: dict[tuple[str, str], _Count] = {}
        self._lowest_ranks: dict[str, int] = {}
        self._last_step = 0
        self._bars: set[str] = set()

    def take(self, text: str, time: float, rank: int | None) -> None:
        """Lines that have settled. Bars among them were mostly seen while they ran."""
        if not (self._patterns or self._may_hold_metrics(text)):
            return
        for each in _COLOUR.sub("", text).split("\n"):
            if each and len(each) <= _LONGEST_LINE and (line := self._read(each)):
                self._add(line, time, rank)

    def take_bars(self, lines: list[tuple[str, float, int | None]]) -> None:
        """The lines that may still be redrawn. A bar's values last only until its next frame."""
        bars = [line for line in lines if "%|" in line[0] and line[0].rstrip().endswith("]")]
        for text, time, rank in bars:
            if text not in self._bars:
                self.take(text, time, rank)
        self._bars = {text for text, _, _ in bars}

    def _may_hold_metrics(self, text: str) -> bool:
        return self._guesses and any(map(text.lower().__contains__, printed_forms.CUES))

    def _read(self, text: str) -> Line | None:
        for pattern in self._patterns:
            try:
                with _interrupted_after(_PATTERN_CPU_SECONDS):
                    if line := printed_forms.read_with(pattern, text):
                        return line
            except TimeoutError:
                self._patterns = [other for other in self._patterns if other is not pattern]
                problem = "took too long on one line, and is no longer used"
                self._events.notice(pattern.pattern, f"The pattern {pattern.pattern} {problem}.")
        return printed_forms.read(text) if self._may_hold_metrics(text) else None

    def _add(self, line: Line, time: float, pipe_rank: int | None) -> None:
        rank = pipe_rank or line.rank or 0
        if line.step is None and line.epoch is not None and line.values:
            line.step, line.total, line.epoch, line.epochs = line.epoch, line.epochs, None, None
        taken = None
        for name, value in line.values.items():
            if rank > self._lowest_ranks.get(name, rank):
                continue
            if column := self._points.column("printed", name, str(rank)):
                self._lowest_ranks[name] = rank
                if line.step is None:
                    self._points.add(column, max(column.next_step, self._last_step), time, value)
                    continue
                count = self._counts.setdefault((name, str(rank)), _Count())
                if (step := count.step_of(line, line.step)) is not None:
                    self._points.add(column, step, time, value)
                    self._last_step = taken = step
        if taken is not None and line.total and (line.epoch is None or line.epochs):
            self._progress.note("printed", taken, line.total * (line.epochs or 1))


@contextmanager
def _interrupted_after(seconds: float) -> Iterator[None]:
    """A user's pattern can backtrack for years, while the job's output waits."""
    if signal.getsignal(signal.SIGVTALRM) is not _time_out:
        signal.signal(signal.SIGVTALRM, _time_out)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _time_out(*_: object) -> None:
    raise TimeoutError
