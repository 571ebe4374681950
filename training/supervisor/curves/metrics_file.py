"""Read the file that a job appends its metrics to. The job controls it, so nothing is trusted.

A line is a JSON object. `track` writes its points as {"_names": [...], "_packed": BASE64}, which holds
an int64 step, a float64 time and a float64 for each name, little-endian. Such lines are read in runs.
"""

import binascii
import json
import math
import time
from array import array
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from training.supervisor.curves.points import MAX_NAME_LENGTH, MAX_STEP, MIN_STEP, Column, Points
from training.supervisor.curves.progress import Progress
from training.supervisor.curves.tail import Tail
from training.supervisor.links import MAX_LINKS, Links
from training.supervisor.records import Events

MAX_PARAMS = 500
_MAX_PARAM_LENGTH = 500
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_PACKED = b',"_packed":"'
_NO_STEP = MIN_STEP
_CLOCK_TOLERANCE_SECONDS = 60
_MAX_LAYOUT_BYTES = 1 << 20


class MetricsFile:
    def __init__(
        self,
        path: str,
        events: Events,
        points: Points,
        progress: Progress,
        on_checkpoint: Callable[[str, int, float], None],
    ) -> None:
        self._tail = Tail(path, events)
        self._events, self._points, self._progress = events, points, progress
        self._on_checkpoint = on_checkpoint
        self.links = Links(events)
        self._layouts: dict[bytes, list[Column | None]] = {}
        self._params: dict[str, Any] = {}
        self._text_step = -1
        self._began = time.time()

    def read(self) -> bool:
        """Take in a bounded amount, and say whether there may be more."""
        try:
            lines = self._tail.read()
        except OSError as error:
            self._events.notice("unreadable", f"The metrics file could not be read: {error.strerror}.")
            return False
        for head, group in groupby((line.rpartition(_PACKED) for line in lines), lambda parts: parts[0]):
            run = list(group)
            if not (head and self._take_packed(head, [parts[2] for parts in run])):
                for parts in run:
                    if not (head and self._take_packed(head, [parts[2]])):
                        self._take(b"".join(parts))
        return self._tail.behind

    def close(self) -> None:
        # The second round notices a file that was replaced just before the end.
        for _ in range(2):
            while self.read():
                self._points.flush()
                self._events.flush()
        self._take(self._tail.rest())

    def _take_packed(self, head: bytes, endings: list[bytes]) -> bool:
        """False, with nothing taken, if any of the lines is malformed."""
        try:
            columns = self._layout(head)
            rows = [binascii.a2b_base64(ending[:-2], strict_mode=True) for ending in endings]
        except (ValueError, KeyError, TypeError, RecursionError):
            return False
        width = len(columns) + 2
        if set(map(len, rows)) != {8 * width}:
            return False
        data = b"".join(rows)
        steps, numbers = array("q", data)[::width], array("d", data)
        times = numbers[1::width]
        if not all(self._is_plausible(pick(times)) for pick in (min, max)) or math.isnan(sum(times)):
            times = array("d", map(self._time, times))
        counts_on = _NO_STEP in steps
        for index, column in enumerate(columns, 2):
            if column and counts_on:
                for step, written, value in zip(steps, times, numbers[index::width], strict=True):
                    self._points.add(column, None if step == _NO_STEP else step, written, value)
            elif column:
                self._points.extend(column, steps, times, numbers[index::width])
        return True

    def _layout(self, head: bytes) -> list[Column | None]:
        if head not in self._layouts:
            if len(self._layouts) * len(head) > _MAX_LAYOUT_BYTES:
                self._layouts.clear()
            names = json.loads(head.lstrip(b"\0") + b"}")["_names"]
            if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
                raise TypeError
            self._layouts[head] = [self._points.column("track", name) for name in names]
        return self._layouts[head]

    def _take(self, line: bytes) -> None:
        # NULs fill the gap that a writer leaves when the file is truncated under it.
        text = line.decode(errors="replace").strip("\ufeff\0 \t\r")
        if not text:
            return
        try:
            record = json.loads(text)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict) or "_packed" in record:
            self._events.skipped("line", "A line of the metrics file is not a JSON object of numbers", text)
            return

        step, written = self._step(record.pop("step", None)), self._time(record.pop("_time", None))
        source = "trainer" if record.pop("_source", None) == "trainer" else "track"
        if "_checkpoint" in record:
            self._take_checkpoint(record.pop("_checkpoint"), step, written, text)
        if "_link" in record:
            self._take_link(record.pop("_link"))
        if "_text" in record:
            self._take_text(record.pop("_text"), step, written, text)
        if "_params" in record:
            self._take_params(record.pop("_params"), text)
        if "_total_steps" in record:
            total = self._step(record.pop("_total_steps"))
            if step is not None and total is not None:
                self._progress.note(source, step, total)
        for name, value in self._values(record):
            if column := self._points.column(source, name):
                self._points.add(column, step, written, value)

    def _take_checkpoint(self, path: Any, step: int | None, written: float, line: str) -> None:
        if isinstance(path, str) and 0 < len(path) < 4096 and "\0" not in path and step is not None:
            self._on_checkpoint(path, step, written)
        else:
            self._events.skipped("checkpoint", "A checkpoint needs a path and a whole step", line)

    def _take_link(self, link: Any) -> None:
        if not (isinstance(link, dict) and self.links.add(link.get("name"), link.get("url"))):
            rule = f"A job has up to {MAX_LINKS} links, each a name and an http(s) URL with no secret"
            self._events.notice("link", f"{rule}. One was skipped.")

    def _take_text(self, entry: Any, step: int | None, written: float, line: str) -> None:
        match entry:
            case {"name": str(name), "text": str(text)}:
                self._text_step = min(self._text_step + 1, MAX_STEP) if step is None else step
                self._points.add_text(name, self._text_step, written, text)
            case _:
                self._events.skipped("text", "A text needs a name and a text", line)

    def _take_params(self, params: Any, line: str) -> None:
        if not isinstance(params, dict):
            self._events.skipped("params", "Parameters are names with values", line)
            return
        changed = {}
        for given, value in params.items():
            name = self._events.mask(given)[:MAX_NAME_LENGTH]
            text = self._events.mask(value if isinstance(value, str) else json.dumps(value))
            if not (name and name.isprintable()):
                self._events.skipped("param name", "A parameter's name is not printable text", name)
            elif name not in self._params and len(self._params) >= MAX_PARAMS:
                self._events.skipped("params", f"A job can note at most {MAX_PARAMS} parameters", name)
            elif self._params.get(name) != (text := text[:_MAX_PARAM_LENGTH]):
                self._params[name] = changed[name] = text
        if changed:
            self._events.add("params", values=changed)

    def _is_plausible(self, written: float) -> bool:
        return self._began - _CLOCK_TOLERANCE_SECONDS <= written <= time.time() + _CLOCK_TOLERANCE_SECONDS

    def _time(self, written: Any) -> float:
        return written if type(written) in (int, float) and self._is_plausible(written) else time.time()

    def _step(self, step: Any) -> int | None:
        if type(step) is float and step.is_integer():
            step = int(step)
        if step is None or (type(step) is int and MIN_STEP <= step <= MAX_STEP):
            return step
        problem = "A step is not a 64-bit whole number, so the next step was used"
        self._events.notice("step", f"{problem}: {self._events.excerpt(step)}")
        return None

    def _values(self, record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
        for key, value in record.items():
            name = prefix + key
            if type(value) is float:
                yield name, value
            elif isinstance(value, dict) and len(name) < MAX_NAME_LENGTH:
                yield from self._values(value, f"{name}/")
            elif (isinstance(value, int) and value.bit_length() < 1024) or value in _NOT_FINITE:
                yield name, float(value)
            else:
                self._events.skipped(
                    "value", "A metric's value is not a number (text goes to track.text)", name
                )
