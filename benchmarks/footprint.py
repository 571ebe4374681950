"""What an idle server costs, as the kernel reports it."""

import time
from dataclasses import dataclass

import psutil

IDLE_SECONDS = 10


@dataclass(frozen=True)
class Footprint:
    resident_bytes: int
    cpu_percent: float  # 100 is one core
    has_torch: bool


def measure(pid: int) -> Footprint:
    server = psutil.Process(pid)
    cpu_before = cpu_seconds(server)
    time.sleep(IDLE_SECONDS)
    cpu_percent = 100 * (cpu_seconds(server) - cpu_before) / IDLE_SECONDS
    processes = [server, *server.children(recursive=True)]
    return Footprint(
        resident_bytes=sum(process.memory_info().rss for process in processes),
        cpu_percent=cpu_percent,
        has_torch=any(_has_torch(process) for process in processes),
    )


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def _has_torch(process: psutil.Process) -> bool:
    """Python never unloads an extension, so an import at any time in the past still shows."""
    return any("libtorch" in mapping.path for mapping in process.memory_maps())
