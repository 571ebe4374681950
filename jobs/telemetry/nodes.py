"""What each node and GPU is doing now, and who holds it."""

import threading
import time
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from jobs.accounts.models import Team, User
from jobs.compute import machine
from jobs.compute.models import Node
from jobs.runs.models import Job, Replica
from training.supervisor.meters.gpu import GPU_READINGS, GpuMeter, Readings

SAMPLE_SECONDS = 2.0
# Longer than Prometheus waits between two scrapes.
_KEEP_MEASURING_SECONDS = 300
_STALE_SECONDS = 15
# Rates need two samples, and NVML wants them 100 ms apart.
_FIRST_GAP_SECONDS = 0.15


@dataclass(frozen=True)
class Holder:
    """`job` is None where it is another team's."""

    job: Job | None
    cpus: int
    gpus: int


@dataclass(frozen=True)
class GpuStatus:
    index: int
    uuid: str
    name: str
    memory_total_bytes: int
    readings: Readings
    holder: Holder | None
    instances: dict[str, Readings]


@dataclass(frozen=True)
class NodeStatus:
    node: Node
    # "cpu_percent" of the whole machine, and "memory_bytes".
    readings: Readings
    gpus: list[GpuStatus]
    holders: list[Holder]

    @property
    def cpus_held(self) -> int:
        return sum(holder.cpus for holder in self.holders)


class _ThisMachine:
    """Measured on a thread, since a driver can hang, and only for as long as someone asks."""

    def __init__(self) -> None:
        self.lock, self.sampled = threading.Lock(), threading.Event()
        self.thread: threading.Thread | None = None
        self.asked_at = 0.0
        self.latest: tuple[float, dict[str, Readings]] = (0, {})

    def read(self, uuids: list[str]) -> dict[str, Readings]:
        with self.lock:
            self.asked_at = time.monotonic()
            if not (self.thread and self.thread.is_alive()):
                self.sampled.clear()
                self.thread = threading.Thread(target=self._measure, args=[uuids], name="node", daemon=True)
                self.thread.start()
        self.sampled.wait(SAMPLE_SECONDS)
        sampled_at, devices = self.latest
        return devices if time.monotonic() - sampled_at < _STALE_SECONDS else {}

    def _measure(self, uuids: list[str]) -> None:
        meter = GpuMeter(uuids)
        try:
            machine.sample(meter)
            time.sleep(_FIRST_GAP_SECONDS)
            while time.monotonic() - self.asked_at < _KEEP_MEASURING_SECONDS:
                self.latest = (time.monotonic(), machine.sample(meter))
                self.sampled.set()
                time.sleep(SAMPLE_SECONDS)
        finally:
            meter.close()


_this_machine = _ThisMachine()


def statuses(user: User) -> list[NodeStatus]:
    teams = set(Team.objects.visible_to(user).values_list("pk", flat=True))
    replicas = list(Replica.objects.live().select_related("attempt__job__owner", "attempt__job__team"))
    found = []
    for node in Node.objects.visible_to(user).serving().select_related("cluster"):
        if node.built_in and settings.RUNYARD_RUNS_JOBS:
            devices = _this_machine.read([gpu["uuid"] for gpu in node.gpus])
        else:
            devices = node.readings if node.is_online else {}
        holders: list[Holder] = []
        by_gpu: dict[str, Holder] = {}
        for replica in replicas:
            if replica.node_id == node.pk:
                job = replica.job if replica.job.team_id in teams else None
                holders.append(Holder(job, replica.cpus, len(replica.gpus)))
                by_gpu |= dict.fromkeys(replica.gpus, holders[-1])
        gpus = [_gpu(index, gpu, devices, by_gpu.get(gpu["uuid"])) for index, gpu in enumerate(node.gpus)]
        own = devices.get("node") or dict.fromkeys(("cpu_percent", "memory_bytes"))
        found.append(NodeStatus(node, own, gpus, holders))
    return found


def _gpu(index: int, gpu: dict[str, Any], devices: dict[str, Readings], holder: Holder | None) -> GpuStatus:
    prefix = f"gpu{index}."
    instances = {name.removeprefix(prefix): own for name, own in devices.items() if name.startswith(prefix)}
    readings = devices.get(f"gpu{index}") or dict.fromkeys(GPU_READINGS)
    return GpuStatus(index, gpu["uuid"], gpu["name"], gpu["memory_bytes"], readings, holder, instances)
