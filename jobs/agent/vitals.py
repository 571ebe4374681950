"""What a heartbeat carries."""

import socket
import threading
import time
from contextlib import suppress
from typing import Any

from jobs.compute import machine
from training.supervisor.launch import JOB_PORTS
from training.supervisor.meters.gpu import GpuMeter
from training.supervisor.tcp_sockets import listeners

_SAMPLE_SECONDS = 2.0
_STALE_SECONDS = 15


class Vitals:
    """Measured on a thread: a driver that hangs must not make the node look lost."""

    def __init__(self, gpus: list[str]) -> None:
        self._latest: tuple[float, dict[str, Any]] = (0, {})
        threading.Thread(target=self._measure, args=[gpus], name="vitals", daemon=True).start()

    def read(self) -> dict[str, Any]:
        sampled_at, vitals = self._latest
        return vitals if time.monotonic() - sampled_at < _STALE_SECONDS else {"readings": {}}

    def _measure(self, gpus: list[str]) -> None:
        meter = GpuMeter(gpus)
        machine.sample(meter)  # rates need two
        while True:
            time.sleep(_SAMPLE_SECONDS if self._latest[0] else 0.15)
            self._latest = time.monotonic(), {"readings": machine.sample(meter), "busy_ports": _busy_ports()}


def _busy_ports() -> list[int]:
    with suppress(OSError):
        return sorted({port for _, port in listeners(socket.socket) if port in JOB_PORTS})
    return []
