"""Who starts where. Pure: no database, no clock."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    job: int
    cpus: int
    memory_bytes: int
    gpus: int = 0
    gpu_kind: str = ""
    ports: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Room:
    """What is free on one node."""

    node: int
    cpus: int
    memory_bytes: int
    gpus: dict[str, str] = field(default_factory=dict)  # UUID: kind
    busy_ports: frozenset[int] = frozenset()

    def gpus_of(self, kind: str) -> list[str]:
        return [uuid for uuid, own_kind in self.gpus.items() if own_kind == kind]

    def lacks(self, request: Request) -> str | None:
        """What the request would have to wait for, or None if it fits."""
        if clash := request.ports & self.busy_ports:
            return f"port {min(clash)}, which another job holds"
        if request.gpus > len(self.gpus_of(request.gpu_kind)):
            return "free GPUs"
        if request.cpus > self.cpus:
            return "free CPUs"
        if request.memory_bytes > self.memory_bytes:
            return "free memory"
        return None

    def copies(self, request: Request) -> int:
        """How many such requests fit at once."""
        limits = [self.cpus // request.cpus]
        if request.memory_bytes:
            limits.append(self.memory_bytes // request.memory_bytes)
        if request.gpus:
            limits.append(len(self.gpus_of(request.gpu_kind)) // request.gpus)
        return max(0, min(limits))

    def without(self, cpus: int, memory_bytes: int, gpus: Sequence[str], ports: Iterable[int]) -> "Room":
        left = {uuid: kind for uuid, kind in self.gpus.items() if uuid not in gpus}
        return Room(
            self.node, self.cpus - cpus, self.memory_bytes - memory_bytes, left, self.busy_ports | {*ports}
        )


@dataclass(frozen=True)
class Placement:
    request: Request
    node: int
    gpus: list[str]


def place(queue: Iterable[Request], rooms: Sequence[Room]) -> list[Placement]:
    """First in, first out. The first job that does not fit holds back the rest, so none starves.

    One that waits for a port, perhaps for days, holds back only those that want a port of its own.
    """
    free = list(rooms)
    placements = []
    for request in queue:
        if all(request.ports & room.busy_ports for room in free):
            free = [room.without(0, 0, (), request.ports) for room in free]
            continue
        index = next((index for index, room in enumerate(free) if room.lacks(request) is None), None)
        if index is None:
            break
        gpus = free[index].gpus_of(request.gpu_kind)[: request.gpus]
        placements.append(Placement(request, free[index].node, gpus))
        free[index] = free[index].without(request.cpus, request.memory_bytes, gpus, request.ports)
    return placements
