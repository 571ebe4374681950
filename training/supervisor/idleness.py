"""Tell when a job has been neither used nor working for its idle timeout."""

import time
from collections.abc import Callable, Mapping

Readings = Mapping[str, Mapping[str, float | None]]

# Above what JupyterLab and TensorBoard take while they wait.
_BUSY_CPU_PERCENT = 10
_BUSY_GPU_PERCENT = 5
_BUSY_BYTES_PER_SECOND = 50_000
_TRAFFIC = ("network_receive", "network_send", "disk_write")
# Work is averaged, since a waiting server wakes now and then.
_MAX_WINDOW_SECONDS = 30


class Idleness:
    def __init__(self, timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._timeout, self._clock = timeout, clock
        self._window = min(_MAX_WINDOW_SECONDS, timeout / 2)
        self._loads: list[float] = []
        self._active_at = self._judged_at = clock()
        self._log_bytes = 0

    def observe(self, readings: Readings, used_at: float, log_bytes: int) -> None:
        """`used_at` is when a visitor last sent something."""
        now = self._clock()
        self._active_at = max(self._active_at, now if log_bytes != self._log_bytes else used_at)
        self._log_bytes = log_bytes
        self._loads.append(load(readings))
        if now - self._judged_at >= self._window:
            if sum(self._loads) >= len(self._loads):
                self._active_at = now
            self._loads, self._judged_at = [], now

    def is_over(self) -> bool:
        """Only measurements count: a job whose sampler hangs is not idle."""
        return self._judged_at - self._active_at >= self._timeout


def load(readings: Readings) -> float:
    """1 or more is work."""
    if (cpu := readings["job"]["cpu_percent"]) is None:
        return 1
    gpu = max(device.get("utilization_percent") or 0 for device in readings.values())
    return max(cpu / _BUSY_CPU_PERCENT, gpu / _BUSY_GPU_PERCENT, _traffic(readings) / _BUSY_BYTES_PER_SECOND)


def has_traffic(readings: Readings) -> bool:
    return (
        _traffic(readings) + (readings["job"].get("disk_read_bytes_per_second") or 0)
        >= _BUSY_BYTES_PER_SECOND
    )


def _traffic(readings: Readings) -> float:
    return sum(readings["job"].get(f"{kind}_bytes_per_second") or 0 for kind in _TRAFFIC)
