"""Summarise a PyTorch profiler trace. As a program: the trace on standard input, the summary as JSON.

A trace can be gigabytes of JSON, so its events are read one at a time. Times are in microseconds.
"""

import codecs
import gzip
import io
import json
import math
import re
import sys
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

MAX_EVENTS = 3_000_000
MAX_NAMES = 50_000
TOP = 25
_READ_BYTES = 1 << 20
_MAX_EVENT_LENGTH = 16 << 20
_MAX_NAME_LENGTH = 500
_EVENTS_BEGIN = re.compile(r'\A\s*\[|"traceEvents"\s*:\s*\[')
_BETWEEN = re.compile(r"[\s,]*")
# Kineto's categories, now and before torch 1.12.
_OPERATORS, _KERNELS = ("cpu_op", "operator"), ("kernel",)
_COPIES = ("gpu_memcpy", "gpu_memset", "memcpy", "memset")


class CutShort(Exception):
    pass


class _Spans:
    """Those of one thread or one GPU."""

    def __init__(self) -> None:
        self._starts, self._lengths = array("d"), array("d")
        self._names: list[str] = []

    def add(self, start: float, length: float, name: str) -> None:
        self._starts.append(start)
        self._lengths.append(length)
        self._names.append(sys.intern(name))

    def __iter__(self) -> Iterator[tuple[float, float, str]]:
        """By their start, and of two that start together the outer first."""
        order = sorted(range(len(self._names)), key=lambda index: -self._lengths[index])
        for index in sorted(order, key=self._starts.__getitem__):
            yield self._starts[index], self._lengths[index], self._names[index]


def summarise(file: io.BufferedReader) -> dict[str, Any]:
    """Raises ValueError if it is no trace."""
    threads: dict[str, _Spans] = defaultdict(_Spans)
    devices: dict[str, _Spans] = defaultdict(_Spans)
    kernels: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    first, last, count, steps, note = math.inf, -math.inf, 0, set(), None
    names: set[str] = set()
    try:
        for count, event in enumerate(_events(file), 1):
            if count > MAX_EVENTS:
                note, count = f"Only its first {MAX_EVENTS:,} events are counted.", MAX_EVENTS
                break
            if not (span := _span(event)):
                continue
            start, length, name = span
            thread = f"{event.get('pid')} {event.get('tid')}"[:80]
            names |= {name, thread}
            if len(names) > MAX_NAMES:
                note = f"Only the events before its {MAX_NAMES:,}th name are counted."
                break
            category = str(event.get("cat", "")).lower()
            first, last = min(first, start), max(last, start + length)
            if name.startswith("ProfilerStep#"):
                steps.add(name)
            elif category in _OPERATORS or event.get("pid") == "CPU functions":
                threads[thread].add(*span)
            elif category in _KERNELS + _COPIES:
                devices[ascii(event.get("pid")).strip("'")[:40]].add(start, length, "")
                if category in _KERNELS:
                    kernels[name][0] += 1
                    kernels[name][1] += length
    except CutShort:
        note = "It is cut short or damaged, so only the events before that are counted."
    if not count:
        raise ValueError("It holds no events.")
    return {
        "events": count,
        "steps": len(steps),
        "duration_us": max(0, last - first),
        "gpus": [{"gpu": name, **_idleness(spans)} for name, spans in sorted(devices.items())],
        "operators": _top(_self_times(list(threads.values())), ("calls", "self_us", "total_us")),
        "kernels": _top(kernels, ("calls", "total_us")),
        "note": note,
    }


def _span(event: Any) -> tuple[float, float, str] | None:
    try:
        start, length = float(event["ts"]), float(event["dur"])
        is_sound = event["ph"] == "X" and abs(start) < 1e20 and 0 <= length < 1e20
        name = str(event["name"])[:_MAX_NAME_LENGTH].encode(errors="replace").decode()
        return (start, length, name) if is_sound else None
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _self_times(threads: list[_Spans]) -> dict[str, list[float]]:
    """Calls, time outside the operators that it called, and time with them."""
    operators: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    for spans in threads:
        callers: list[tuple[float, str]] = []
        for start, length, name in spans:
            while callers and callers[-1][0] <= start:
                callers.pop()
            if callers:
                operators[callers[-1][1]][1] -= min(length, callers[-1][0] - start)
            row = operators[name]
            row[0] += 1
            row[1] += length
            if all(caller != name for _, caller in callers):
                row[2] += length
            callers.append((start + length, name))
    return operators


def _idleness(spans: _Spans) -> dict[str, float]:
    """Between its first piece of work and the end of its last. Streams overlap, so time counts once."""
    first, busy, busy_until = math.inf, 0.0, -math.inf
    for start, length, _ in spans:
        first = min(first, start)
        busy += max(0, start + length - max(start, busy_until))
        busy_until = max(busy_until, start + length)
    span = busy_until - first
    return {"busy_us": busy, "span_us": span, "idle_share": max(0, 1 - busy / span) if span else 0}


def _top(rows: dict[str, list[float]], columns: tuple[str, ...]) -> list[dict[str, Any]]:
    """By the second column, with each one's share of its sum."""
    total = sum(row[1] for row in rows.values())
    ranked = sorted(rows.items(), key=lambda item: -item[1][1])[:TOP]
    return [
        {"name": name, **dict(zip(columns, row, strict=True)), "share": row[1] / total if total else 0}
        for name, row in ranked
    ]


def _events(file: io.BufferedReader) -> Iterator[Any]:
    pieces, decode = _pieces(file), json.JSONDecoder(strict=False).raw_decode
    text = ""
    while not (beginning := _EVENTS_BEGIN.search(text)):
        if len(text) > _MAX_EVENT_LENGTH or not (piece := next(pieces, "")):
            raise ValueError("It has no list of traceEvents.")
        text += piece
    position = beginning.end()
    while True:
        position = gap.end() if (gap := _BETWEEN.match(text, position)) else position
        if text.startswith("]", position):
            return
        try:
            event, position = decode(text, position)
        except (ValueError, RecursionError):
            if len(text) - position > _MAX_EVENT_LENGTH or not (piece := next(pieces, "")):
                raise CutShort from None
            text, position = text[position:] + piece, 0
        else:
            yield event


def _pieces(file: io.BufferedReader) -> Iterator[str]:
    try:
        source: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        decoder = codecs.getincrementaldecoder(json.detect_encoding(source.peek(4)[:4]))("replace")
        while data := source.read1(_READ_BYTES):
            if text := decoder.decode(data):
                yield text
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return


if __name__ == "__main__":
    try:
        with open(0, "rb") as trace:
            print(json.dumps(summarise(trace)))
    except ValueError as error:
        sys.exit(str(error))
