"""Measure a job's hardware use. Alone: `python -m training.supervisor.sampler PID [GPU_UUID...]`."""

import json
import socket
import sys
import time
from collections.abc import Callable, Sequence

from training.supervisor import processes
from training.supervisor.meters.gpu import GpuMeter
from training.supervisor.tcp_sockets import NetworkMeter, OpenSocket
from training.supervisor.usage import ProcMeter, PsutilMeter, Usage


class Sampler:
    """Rates cover the time since the last sample, and the first one the life of the processes."""

    def __init__(
        self,
        list_pids: Callable[[], list[int]],
        gpus: Sequence[str] = (),
        open_socket: OpenSocket = socket.socket,
    ) -> None:
        self._list_pids = list_pids
        self._usage = ProcMeter() if processes.HAS_PROC else PsutilMeter()
        self._network = NetworkMeter(open_socket)
        self._gpus = GpuMeter(gpus)
        self._before: Usage = (0, 0, 0, 0)
        self._sampled_at = time.monotonic()

    def sample(self) -> dict[str, dict[str, float | None]]:
        pids, usage = self._usage.read(self._list_pids)
        traffic = self._network.read(pids) if processes.HAS_PROC else None
        now = time.monotonic()
        seconds, before = now - self._sampled_at, self._before
        self._sampled_at, self._before = now, usage

        def rate(total: float | None, earlier: float | None = 0, scale: int = 1) -> float | None:
            if total is None or earlier is None:
                return None
            return round(max(0, total - earlier) * scale / seconds, 1)

        received, sent = traffic or (None, None)
        job = {
            "cpu_percent": rate(usage[0], before[0], 100),
            "memory_bytes": usage[1],
            "disk_read_bytes_per_second": rate(usage[2], before[2]),
            "disk_write_bytes_per_second": rate(usage[3], before[3]),
            "network_receive_bytes_per_second": rate(received),
            "network_send_bytes_per_second": rate(sent),
        }
        return {"job": job, **self._gpus.read()}


def main(root: int, gpus: Sequence[str]) -> None:
    sampler = Sampler(lambda: [root, *processes.descendants(root)], gpus)
    sampler.sample()
    while True:
        time.sleep(1)
        if not processes.send([root], 0):
            return
        print(json.dumps({"type": "sample", "time": time.time(), "devices": sampler.sample()}), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
