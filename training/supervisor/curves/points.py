"""Collect the points and text of every source, within the job's limits, and write them as columns."""

import threading
from array import array
from binascii import b2a_base64

from training.supervisor.records import Events

MAX_NAME_LENGTH = 250
MAX_SERIES = 10_000
# Printed series are guesses, so they must not use up the room of those that were meant.
MAX_PRINTED_SERIES = 200
MAX_TEXTS = 10_000
MAX_TEXT_LENGTH = 20_000
MIN_STEP, MAX_STEP = -(2**63), 2**63 - 1

# The source, the run within it (a TensorBoard folder or a printing rank), and the name.
Key = tuple[str, str, str]


class Column:
    __slots__ = ("key", "last_step", "steps", "times", "values")

    def __init__(self, key: Key) -> None:
        self.key = key
        self.last_step = -1
        self.steps, self.times, self.values = array("q"), array("d"), array("d")

    @property
    def next_step(self) -> int:
        return min(self.last_step + 1, MAX_STEP)


class Points:
    """Any thread may add. The supervisor's main loop flushes."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._lock = threading.Lock()
        self._columns: dict[Key, Column] = {}
        self._waiting: dict[Key, Column] = {}
        self._printed = self._texts = 0

    def column(self, source: str, name: str, run: str = "") -> Column | None:
        """None, after a notice, if there can be no such series."""
        if column := self._columns.get((source, run, name)):
            return column
        key = (source, self._events.mask(run), self._events.mask(name))
        if key not in self._columns and self._is_name(key[2]) and self._has_room(source, name):
            self._columns[key] = Column(key)
        return self._columns.get(key)

    def add(self, column: Column, step: int | None, time: float, value: float) -> None:
        with self._lock:
            column.last_step = column.next_step if step is None else step
            column.steps.append(column.last_step)
            column.times.append(time)
            column.values.append(value)
            self._waiting[column.key] = column

    def extend(
        self, column: Column, steps: "array[int]", times: "array[float]", values: "array[float]"
    ) -> None:
        with self._lock:
            column.last_step = steps[-1]
            column.steps += steps
            column.times += times
            column.values += values
            self._waiting[column.key] = column

    def add_text(self, name: str, step: int, time: float, text: str) -> None:
        if self._texts >= MAX_TEXTS:
            self._events.skipped("texts", f"A job can have at most {MAX_TEXTS:,} texts", name)
        elif self._is_name(name := self._events.mask(name)):
            self._texts += 1
            text = self._events.mask(text)[:MAX_TEXT_LENGTH]
            self._events.add("text", time=time, name=name, step=step, text=text)

    def flush(self) -> int:
        """Returns how many points the longest of the series had."""
        if not self._waiting:
            return 0
        series = []
        with self._lock:
            most = max(len(column.steps) for column in self._waiting.values())
            for key, column in self._waiting.items():
                data = b"".join([column.steps, column.times, column.values])
                series.append([*key, b2a_base64(data, newline=False).decode()])
                del column.steps[:], column.times[:], column.values[:]
            self._waiting.clear()
        self._events.add("columns", series=series)
        return most

    def _is_name(self, name: str) -> bool:
        if 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable():
            return True
        problem = f"A metric's name is not 1 to {MAX_NAME_LENGTH} printable characters"
        self._events.skipped("name", problem, name)
        return False

    def _has_room(self, source: str, name: str) -> bool:
        if source == "printed":
            if self._printed >= MAX_PRINTED_SERIES:
                problem = f"At most {MAX_PRINTED_SERIES} series are taken from printed lines"
                self._events.skipped("printed series", problem, name)
                return False
            self._printed += 1
        elif len(self._columns) - self._printed >= MAX_SERIES:
            self._events.skipped("series", f"A job can have at most {MAX_SERIES:,} series", name)
            return False
        return True
