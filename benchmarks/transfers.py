"""Measure uploads and downloads on loopback, beside a plain streaming upload. Exits 1 on a miss."""

import filecmp
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import psutil

from benchmarks import plain_upload
from benchmarks.report import Row, figure, machine, table
from benchmarks.server import Server
from benchmarks.waiting import wait_until

LARGE_BYTES = 2_000_000_000
ROUNDS = 15
SMALL_FILES = 20_000
SMALL_BYTES = 4_000
LEAST_SPEED_SHARE = 0.5
MEMORY_TARGET_MB = 100
SMALL_TARGET_SECONDS = 30


@dataclass(frozen=True)
class Cost:
    seconds: float
    client_bytes: int
    server_bytes: int


def main() -> int:
    print(machine())
    with (
        tempfile.TemporaryDirectory(prefix="runyard-benchmark-") as name,
        Server(folder := Path(name)) as server,
    ):
        rows = _large_file(server, folder) + _small_files(server, folder)
    print(f"\n{table(rows)}")
    return 1 if any(row.missed for row in rows) else 0


def _large_file(server: Server, folder: Path) -> list[Row]:
    source, copy = folder / "large", folder / "out" / "large"
    with source.open("wb") as file:
        file.writelines(os.urandom(LARGE_BYTES // 1000) for _ in range(1000))
    plain, pushes, downloads = [], [], []
    for number in range(ROUNDS):
        print(f"A large file, round {number + 1} of {ROUNDS}", flush=True)
        _level(folder)
        plain.append(plain_upload.time_upload(source, folder / "plain"))
        (folder / "plain").unlink()
        _level(folder)
        pushes.append(_cost(server, partial(server.client.push_dataset, "large", source)))
        _level(folder)
        downloads.append(_cost(server, partial(server.client.download_dataset, "large", copy.parent)))
        if not filecmp.cmp(source, copy, shallow=False):
            raise RuntimeError("The file came back changed.")
        copy.unlink()
        server.client.delete_dataset("large")  # or the next push would skip the file
        wait_until(lambda: not any((server.home / "datasets").iterdir()), "the version to be removed")
    rows = [Row("2 GB, plain streaming upload", _speeds(plain))]
    for name, costs in (("push", pushes), ("download", downloads)):
        seconds = [cost.seconds for cost in costs]
        share = statistics.median(plain) / statistics.median(seconds)
        row = Row(f"2 GB, {name}", f"{_speeds(seconds)}, {share:.0%} of plain")
        if costs is pushes:
            row = replace(row, target=f"{LEAST_SPEED_SHARE:.0%} or more", missed=share < LEAST_SPEED_SHARE)
        rows.append(row)
    for side in ("client", "server"):
        most = max(getattr(cost, f"{side}_bytes") for cost in pushes + downloads)
        rows.append(
            figure(f"2 GB, most extra memory in the {side}", most / 1e6, "MB", under=MEMORY_TARGET_MB)
        )
    return rows


def _speeds(seconds: list[float]) -> str:
    slowest, median, fastest = (LARGE_BYTES / 1e6 / pick(seconds) for pick in (max, statistics.median, min))
    return f"{median:,.0f} MB/s ({slowest:,.0f} to {fastest:,.0f})"


def _small_files(server: Server, folder: Path) -> list[Row]:
    print(f"{SMALL_FILES:,} small files", flush=True)
    source, content = folder / "small", random.Random(0)
    for number in range(SMALL_FILES):
        (source / str(number % 100)).mkdir(parents=True, exist_ok=True)
        (source / str(number % 100) / f"{number}.bin").write_bytes(content.randbytes(SMALL_BYTES))
    shutil.rmtree(folder / "out")
    steps: dict[str, Callable[[], object]] = {
        "push": partial(server.client.push_dataset, "small", source),
        "push again, unchanged": partial(server.client.push_dataset, "small", source),
        "download": partial(server.client.download_dataset, "small", folder / "out"),
    }
    rows = [
        figure(
            f"{SMALL_FILES:,} files, {name}",
            _cost(server, step).seconds,
            "s",
            under=SMALL_TARGET_SECONDS,
            decimals=1,
        )
        for name, step in steps.items()
    ]
    if len(list((folder / "out").rglob("*.bin"))) != SMALL_FILES:
        raise RuntimeError("Not every file came back.")
    return rows


def _level(folder: Path) -> None:
    """Start each from the same state: nothing to write back, and memory that was in use a moment ago.

    In a virtual machine, a first write to a page can cost ten times a later one.
    """
    os.sync()
    with (folder / "filler").open("wb") as file:
        file.writelines([bytes(LARGE_BYTES // 1000)] * 1100)
    (folder / "filler").unlink()


def _cost(server: Server, work: Callable[[], object]) -> Cost:
    """Extra memory is the kernel's high-water mark of each process, reset just before, less its size then."""
    pids = os.getpid(), server.pid
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = [psutil.Process(pid).memory_info().rss for pid in pids]
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    return Cost(seconds, *(max(_peak_bytes(pid) - size, 0) for pid, size in zip(pids, before, strict=True)))


def _peak_bytes(pid: int) -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    sys.exit(main())
