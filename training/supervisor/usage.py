"""CPU, memory and disk use of a process tree."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from training.supervisor.processes import TICKS_PER_SECOND, cpu_ticks, read_proc, stat_fields

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# Sharing is measured by walking page tables, which may take this much of a core.
_SHARING_BUDGET = 0.003
_FORKED_WITHOUT_EXEC = 0x40

# CPU seconds so far, memory now, bytes read so far, bytes written so far.
Usage = tuple[float | None, float | None, float | None, float | None]


class ProcMeter:
    """Linux adds a reaped child's totals to its parent's, so a sum over the tree counts the dead too."""

    def __init__(self) -> None:
        self._disk: dict[int, tuple[int, int]] = {}
        self._forked_from: dict[int, int] = {}
        self._correction = 0
        self._measure_sharing_at = 0.0

    def read(self, list_pids: Callable[[], list[int]]) -> tuple[list[int], Usage]:
        # A child that is reaped during the walk would be missed now and come back as a spike.
        for _ in range(3):
            pids = list_pids()
            ticks, resident, disk = self._walk(pids)
            if len(resident) == len(pids):
                break
        self._disk = disk
        if not resident:
            return pids, (None, None, None, None)
        read, written = map(sum, zip(*disk.values(), strict=True)) if disk else (None, None)
        return pids, (ticks / TICKS_PER_SECOND, self._memory(resident), read, written)

    def _walk(self, pids: list[int]) -> tuple[int, dict[int, int], dict[int, tuple[int, int]]]:
        ticks, resident, disk = 0, {}, {}
        self._forked_from = {}
        for pid in pids:
            try:
                lines = read_proc(pid, "io").splitlines()
                disk[pid] = (int(lines[4].split()[1]), int(lines[5].split()[1]))
            except (OSError, IndexError):
                # A zombie's counters are closed to us until its parent inherits them.
                if pid in self._disk:
                    disk[pid] = self._disk[pid]
            with suppress(OSError, IndexError):
                fields = stat_fields(pid)
                resident[pid] = int(fields[21]) * _PAGE_BYTES
                ticks += cpu_ticks(fields)
                if int(fields[6]) & _FORKED_WITHOUT_EXEC:
                    self._forked_from[pid] = int(fields[1])
        return ticks, resident, disk

    def _memory(self, resident: dict[int, int]) -> int:
        """Resident sizes alone would count a model once for each data loader forked from it.

        So a fork is taken to share all that its parent holds, and the last measurement of what is
        really shared corrects that estimate. Loaders come and go between two measurements.
        """
        estimates = {
            pid: max(0, size - resident.get(self._forked_from.get(pid, 0), 0))
            for pid, size in resident.items()
        }
        if time.monotonic() >= self._measure_sharing_at:
            began = time.thread_time()
            self._correction = 0
            for pid, estimate in estimates.items():
                with suppress(OSError, ValueError):
                    words = read_proc(pid, "smaps_rollup").split()
                    self._correction += int(words[words.index(b"Pss:") + 1]) * 1024 - estimate
            self._measure_sharing_at = time.monotonic() + (time.thread_time() - began) / _SHARING_BUDGET
        total = sum(estimates.values()) + self._correction
        return min(max(total, *resident.values()), sum(resident.values()))


class PsutilMeter:
    """For systems without /proc. A process counts up to the last sample that saw it."""

    def __init__(self) -> None:
        self._seconds: dict[int, float] = {}
        self._total = 0.0

    def read(self, list_pids: Callable[[], list[int]]) -> tuple[list[int], Usage]:
        pids = list_pids()
        try:
            import psutil
        except ImportError:
            return pids, (None, None, None, None)
        seconds, memory = {}, 0
        for pid in pids:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                seconds[pid] = sum(process.cpu_times()[:2])
                memory += process.memory_info().rss
        self._total += sum(max(0, used - self._seconds.get(pid, 0)) for pid, used in seconds.items())
        self._seconds = seconds
        return pids, (self._total, memory, None, None) if seconds else (None, None, None, None)
