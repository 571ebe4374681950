"""Turn what a job prints into points: give each line its step, and take each value once."""

import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from training.supervisor.curves import printed_forms
from training.supervisor.curves.points import Points
from training.supervisor.curves.printed_forms import Line
from training.supervisor.curves.printed_steps import ECHO_SECONDS, Count, Sighting
from training.supervisor.curves.progress import Progress
from training.supervisor.masking import COLOUR
from training.supervisor.records import Events

_MAX_LINE_LENGTH = 4000
_MAX_RANKS = 1024
_PATTERN_CPU_SECONDS = 0.5


class Printed:
    """For the main thread only, which alone can interrupt a pattern."""

    def __init__(
        self, points: Points, progress: Progress, events: Events, patterns: Sequence[str], guesses: bool
    ) -> None:
        self._points, self._progress, self._events = points, progress, events
        self._patterns, self._guesses = [re.compile(pattern) for pattern in patterns], guesses
        self._counts: dict[tuple[str, str], Count] = {}
        self._lowest_ranks: dict[str, int] = {}
        self._last_step = 0
        self._epochs: dict[int, int] = {}
        self._last_uncounted: tuple[dict[str, float], float] = ({}, 0)
        self._bars: set[str] = set()

    def take(self, text: str, time: float, rank: int | None) -> None:
        """Lines that have settled. Bars among them were mostly seen while they ran."""
        if not (self._patterns or self._may_hold_metrics(text)):
            return
        for each in COLOUR.sub("", text).split("\n"):
            if each and len(each) <= _MAX_LINE_LENGTH and (line := self._read(each)):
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
        if not line.values:
            if line.epoch is not None and len(self._epochs) < _MAX_RANKS:  # a heading for the lines to come
                self._epochs[rank] = line.epoch
            return
        epoch = self._epochs.get(rank) if line.epoch is None else line.epoch
        if line.step is None and line.epoch is not None:
            line.step, line.total, line.epoch, line.epochs, epoch = line.epoch, line.epochs, None, None, None
        if line.step is None and self._is_echo(line, time):
            return
        taken = None
        for name, value in line.values.items():
            if rank > self._lowest_ranks.get(name, rank):
                continue
            if column := self._points.column("printed", name, str(rank)):
                self._lowest_ranks[name] = rank
                if line.step is None:
                    self._points.add(column, max(column.next_step, self._last_step, epoch or 0), time, value)
                    continue
                seen = Sighting(line.step, line.total, epoch, value, time, line.is_bar)
                if (step := self._counts.setdefault((name, str(rank)), Count()).step_of(seen)) is not None:
                    self._points.add(column, step, time, value)
                    if not name.startswith(("eval/", "test/")):  # whose steps may be their own
                        self._last_step = taken = step
        if taken is not None and line.total and (line.epoch is None or line.epochs):
            self._progress.note("printed", taken, line.total * (line.epochs or 1))

    def _is_echo(self, line: Line, time: float) -> bool:
        (values, earlier), self._last_uncounted = self._last_uncounted, (line.values, time)
        return line.values == values and time - earlier < ECHO_SECONDS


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
