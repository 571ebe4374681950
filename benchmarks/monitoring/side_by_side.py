"""The same work and the same clocks for every system."""

import json
import os
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from benchmarks.monitoring import writers
from benchmarks.waiting import wait_until

ROUNDS = 5
# A slow system is given fewer rounds.
ENOUGH_SECONDS = 20


@dataclass(frozen=True)
class Answer:
    """To the request with which the system's own page fetches a chart."""

    last_step: int | None
    has_spike: bool


class Tracker(Protocol):
    store: Path

    def serving(self) -> AbstractContextManager[object]: ...

    def start(self, work: str, run: str) -> None: ...

    def is_logging(self, run: str) -> bool: ...

    def output(self, run: str) -> str:
        """Call once it has ended."""

    def fetch(self, run: str) -> bytes:
        """The chart of the series m9."""

    def parse(self, data: bytes) -> Answer: ...


@dataclass(frozen=True)
class Figures:
    points_per_second: float
    call_seconds: float
    bytes_per_point: float
    chart_seconds: float
    keeps_spike: bool
    readable_seconds: float


def measure(tracker: Tracker) -> Figures:
    with tracker.serving():
        log_and_wait(tracker, "one", "warm", 0)
    before = _bytes_on_disk(tracker.store)
    with tracker.serving():
        rounds = _repeated(lambda index: _bulk(tracker, f"bulk{index}"), ROUNDS)
    points = writers.SERIES * writers.STEPS
    disk = (_bytes_on_disk(tracker.store) - before) / (points * len(rounds))
    with tracker.serving():
        readable = _until_readable(tracker)
        chart_seconds, keeps_spike = chart(tracker, "1M")
    seconds, calls = (statistics.median(column) for column in zip(*rounds, strict=True))
    return Figures(points / seconds, calls, disk, chart_seconds, keeps_spike, readable)


def chart(tracker: Tracker, size: str) -> tuple[float, bool]:
    log_and_wait(tracker, size, size, writers.LONG_STEPS[size] - 1)
    time.sleep(3)  # for what a system does in the background once a run has ended

    def timed(_: int) -> tuple[float]:
        began = time.perf_counter()
        tracker.fetch(size)
        return (time.perf_counter() - began,)

    return statistics.median(each for (each,) in _repeated(timed, 41)), tracker.parse(
        tracker.fetch(size)
    ).has_spike


def log_and_wait(tracker: Tracker, work: str, run: str, last_step: int) -> float:
    """When it was readable. Nothing asks while the script runs, since asking takes from its cores."""
    tracker.start(work, run)
    while tracker.is_logging(run):
        time.sleep(0.005)
    wait_until(lambda: tracker.parse(tracker.fetch(run)).last_step == last_step, f"the last point of {run}")
    return time.time()


def reports(output: str) -> list[dict[str, float]]:
    return [json.loads(line.partition(" ")[2]) for line in output.splitlines() if line.startswith("REPORT ")]


def p95(values: list[float]) -> float:
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def _bulk(tracker: Tracker, run: str) -> tuple[float, float]:
    readable_at = log_and_wait(tracker, "bulk", run, writers.STEPS - 1)
    (report,) = reports(tracker.output(run))
    return readable_at - report["began"], report["call"]


def _until_readable(tracker: Tracker) -> float:
    seen: list[float] = []

    def has_all() -> bool:
        last = tracker.parse(tracker.fetch("slow")).last_step
        seen.extend([time.time()] * (0 if last is None else last + 1 - len(seen)))
        return len(seen) > writers.SLOW_STEPS

    tracker.start("slow", "slow")
    wait_until(has_all, "the slow run's points")
    wait_until(lambda: not tracker.is_logging("slow"), "the slow run to end")
    return p95(
        [at - each["called"] for at, each in zip(seen, reports(tracker.output("slow")), strict=True)][1:]
    )


def _repeated(work: Callable[[int], tuple[float, ...]], most: int) -> list[tuple[float, ...]]:
    results, deadline = [work(0)], time.monotonic() + ENOUGH_SECONDS
    while len(results) < most and time.monotonic() + results[-1][0] < deadline:
        results.append(work(len(results)))
    return results


def _bytes_on_disk(folder: Path) -> int:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    # A new home's ballast grows to a fixed size in its first seconds, whatever is stored.
    return sum(path.lstat().st_blocks * 512 for path in paths if path != folder / "ballast")
