"""Hold a job to its instance's CPUs and memory, with what needs no privileges: affinity, and watching."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from training.supervisor import processes, stacks
from training.supervisor.launch import Launch

# In a row. A child that is just being spawned shows its parent's memory as its own.
_TIMES_OVER = 3


class Limits:
    def __init__(self, launch: Launch) -> None:
        # A container runtime that can do it does it better.
        left_to_runtime = launch.image.limits if launch.image else []
        self._memory = launch.memory_bytes if launch.cores and "memory" not in left_to_runtime else None
        self._times_over = 0
        self._cpus: set[int] = set()
        if hasattr(os, "sched_getaffinity") and "cpu" not in left_to_runtime:
            usable = sorted(os.sched_getaffinity(0), key=_core_of)
            self._cpus = {usable[place % len(usable)] for place in launch.cores}

    @contextmanager
    def inherited(self) -> Iterator[None]:
        """For starting the job, whose libraries count their CPUs at once."""
        before = os.sched_getaffinity(0) if self._cpus else None
        if before:
            os.sched_setaffinity(0, self._cpus)
        try:
            yield
        finally:
            if before:
                os.sched_setaffinity(0, before)

    def pin(self, pids: list[int]) -> None:
        """Bring back the processes that have taken other CPUs."""
        for pid in pids if self._cpus else ():
            with suppress(OSError):
                if not os.sched_getaffinity(pid) <= self._cpus:
                    for thread in os.listdir(f"/proc/{pid}/task"):
                        os.sched_setaffinity(int(thread), self._cpus)

    def excess(self, pids: list[int], estimate: float | None) -> str:
        """What to tell a job that is over its memory. `estimate` is cheap and also counts mapped files."""
        if not self._memory:
            return ""
        each = {pid: _unreclaimable_bytes(pid) for pid in pids} if (estimate or 0) > self._memory else {}
        used = sum(each.values())
        self._times_over = self._times_over + 1 if used > self._memory else 0
        if self._times_over < _TIMES_OVER:
            return ""
        allowed = f"{self._memory / 2**30:.3g} GiB"
        rank = stacks.rank_of(max(each, key=each.__getitem__))
        most = "" if rank is None else f" Rank {rank} used the most."
        return f"The job used {used / 2**30:.3g} GiB of memory, and its instance has {allowed}.{most}"


def _core_of(cpu: int) -> tuple[int, int]:
    """Sorts the threads of one core together, so that two jobs seldom share one."""
    with (
        suppress(OSError, ValueError),
        open(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") as file,
    ):
        return int(file.read().replace("-", ",").split(",")[0]), cpu
    return cpu, cpu


def _unreclaimable_bytes(pid: int) -> int:
    """Shared pages count once over all their users, and a mapped dataset does not count."""
    with suppress(OSError, ValueError):
        words = processes.read_proc(pid, "smaps_rollup").split()
        return sum(int(words[words.index(name) + 1]) for name in (b"Pss_Anon:", b"Pss_Shmem:")) * 1024
    return 0
