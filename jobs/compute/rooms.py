"""What jobs ask for and what nodes have free."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

CONTAINERS = "containers"
PEERS = "peers"  # other nodes can reach it
_MAX_REPLICAS = 100_000


@dataclass(frozen=True, slots=True)
class Request:
    """A waiting job. The sizes are those of one replica, and the ports are replica 0's."""

    job: int
    cpus: int
    memory_bytes: int
    gpus: int = 0
    gpu_kind: str = ""
    ports: frozenset[int] = frozenset()
    replicas: int = 1
    needs: frozenset[str] = frozenset()  # of a room's `abilities`
    team: int = 0
    priority: int = 0  # higher goes first
    sweep: int | None = None
    seconds: float = math.inf  # the longest that it can hold its slots
    keeps_turn: bool = False  # it has been first in line, so fair share no longer moves it back

    @property
    def shape(self) -> tuple[object, ...]:
        return self.cpus, self.memory_bytes, self.gpus, self.gpu_kind, self.needs


@dataclass(frozen=True, slots=True)
class Slot:
    """What one replica holds."""

    node: int
    cpus: int
    memory_bytes: int
    gpus: dict[str, str] = field(default_factory=dict)  # UUID: kind
    ports: frozenset[int] = frozenset()


@dataclass(frozen=True, slots=True)
class Holding:
    """A job that has slots."""

    job: int
    slots: tuple[Slot, ...]
    team: int = 0
    priority: int = 0
    seconds: float = math.inf  # until they are free at the latest
    preemptible: bool = False
    stopping: bool = False
    sweep: int | None = None


@dataclass(frozen=True, slots=True)
class Room:
    """What is free on one node."""

    node: int
    cpus: int
    memory_bytes: int
    gpus: dict[str, str] = field(default_factory=dict)  # UUID: kind
    busy_ports: frozenset[int] = frozenset()
    abilities: frozenset[str] = frozenset()

    def gpus_of(self, kind: str) -> list[str]:
        return [uuid for uuid, own_kind in self.gpus.items() if own_kind == kind]

    def copies(self, request: Request) -> int:
        """How many of the request's replicas fit at once, ports aside."""
        if not request.needs <= self.abilities:
            return 0
        most = self.cpus // request.cpus if request.cpus else request.replicas
        if most > 0 and request.memory_bytes:
            most = min(most, self.memory_bytes // request.memory_bytes)
        if most > 0 and request.gpus:
            most = min(most, len(self.gpus_of(request.gpu_kind)) // request.gpus)
        return max(0, most)

    def slot_for(self, request: Request, ports: frozenset[int]) -> Slot:
        gpus = dict.fromkeys(self.gpus_of(request.gpu_kind)[: request.gpus], request.gpu_kind)
        return Slot(self.node, request.cpus, request.memory_bytes, gpus, ports)

    def without(self, slot: Slot) -> "Room":
        gpus = {uuid: kind for uuid, kind in self.gpus.items() if uuid not in slot.gpus}
        cpus, memory = self.cpus - slot.cpus, self.memory_bytes - slot.memory_bytes
        return Room(self.node, cpus, memory, gpus, self.busy_ports | slot.ports, self.abilities)

    def given_back(self, slot: Slot) -> "Room":
        cpus, memory = self.cpus + slot.cpus, self.memory_bytes + slot.memory_bytes
        return Room(
            self.node, cpus, memory, self.gpus | slot.gpus, self.busy_ports - slot.ports, self.abilities
        )


@dataclass(frozen=True, slots=True)
class Boundless(Room):
    """An engine, which takes whatever the quotas allow and queues it itself."""

    def copies(self, request: Request) -> int:
        return _MAX_REPLICAS if request.needs <= self.abilities else 0

    def slot_for(self, request: Request, ports: frozenset[int]) -> Slot:
        gpus = dict.fromkeys(map(str, range(request.gpus)), request.gpu_kind)  # numbers in place of UUIDs
        return Slot(self.node, request.cpus, request.memory_bytes, gpus)

    def without(self, slot: Slot) -> Room:
        return self

    def given_back(self, slot: Slot) -> Room:
        return self


def spread(request: Request, offers: Iterable[tuple[Room, int]]) -> list[int] | None:
    """A node for each replica, or None. An offer is a room and how many replicas it may take."""
    first: int | None = None
    others: list[int] = []
    for room, count in offers:
        if count and first is None and not request.ports & room.busy_ports:
            first, count = room.node, count - 1
        others += [room.node] * min(count, request.replicas - 1 - len(others))
        if first is not None and len(others) == request.replicas - 1:
            return [first, *others]
    return None


def fit(request: Request, rooms: Iterable[Room]) -> list[int] | None:
    return spread(request, ((room, room.copies(request)) for room in rooms))


def take(request: Request, nodes: Sequence[int], rooms: dict[int, Room]) -> tuple[Slot, ...]:
    """Cut the replicas' slots out of `rooms`."""
    slots = []
    for index, node in enumerate(nodes):
        slots.append(rooms[node].slot_for(request, frozenset() if index else request.ports))
        rooms[node] = rooms[node].without(slots[-1])
    return tuple(slots)
