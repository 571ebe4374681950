"""Who starts where. Pure: no database, no clock. docs/jobs/queue.md gives the rules in words."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from jobs.compute import fair_share, reservations
from jobs.compute.rooms import Holding, Request, Room, Slot, fit, spread, take

# For each kind of GPU. Each costs a walk over the running jobs.
MAX_RESERVATIONS = 4


class Blocker(Enum):
    ROOM = "room"
    JOBS_AHEAD = "jobs_ahead"  # what is free is kept for them
    PORT = "port"
    PREEMPTION = "preemption"  # its victims are still stopping
    GPU_QUOTA = "gpu_quota"
    CPU_QUOTA = "cpu_quota"
    SWEEP = "sweep"


@dataclass(frozen=True)
class Allowances:
    """What more each team and each sweep may hold. One that is not named has no limit."""

    gpus: Mapping[int, int] = field(default_factory=dict)
    cpus: Mapping[int, int] = field(default_factory=dict)
    sweeps: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Situation:
    rooms: Sequence[Room]
    holdings: Sequence[Holding] = ()
    allowances: Allowances = Allowances()
    last_starts: Mapping[int, int] = field(default_factory=dict)  # by team; higher is later


@dataclass(frozen=True)
class Placement:
    request: Request
    slots: tuple[Slot, ...]  # by replica

    @property
    def holding(self) -> Holding:
        request = self.request
        return Holding(
            request.job, self.slots, request.team, request.priority, request.seconds, sweep=request.sweep
        )


@dataclass
class Plan:
    placements: list[Placement] = field(default_factory=list)
    waiting: list[tuple[Request, Blocker]] = field(default_factory=list)  # in the queue's order
    preemptions: dict[int, int] = field(default_factory=dict)  # victim: the job that it makes room for
    first_in_line: int | None = None  # from now on it `keeps_turn`


def place(queue: Iterable[Request], situation: Situation) -> Plan:
    one_pass = _Pass(situation)
    for request in fair_share.in_order(queue, situation.rooms, situation.holdings, situation.last_starts):
        if blocker := one_pass.consider(request):
            one_pass.plan.waiting.append((request, blocker))
    return one_pass.plan


class _Pass:
    """Rooms only shrink during a pass, so what has not fitted once is not tried again."""

    def __init__(self, situation: Situation) -> None:
        self.plan = Plan()
        # Fullest first, which keeps whole nodes for large jobs and GPU nodes for GPU jobs.
        fullest_first = sorted(situation.rooms, key=lambda room: (len(room.gpus), room.cpus, room.node))
        self._free = {room.node: room for room in fullest_first}
        self._holdings = list(situation.holdings)
        self._gpus, self._cpus = dict(situation.allowances.gpus), dict(situation.allowances.cpus)
        self._sweeps = dict(situation.allowances.sweeps)
        self._reserved: dict[int, tuple[float, Room]] = {}  # node: from when, and what is spare then
        self._reservations_tried: Counter[str] = Counter()
        self._candidates: dict[object, list[int]] = {}
        self._misfits: dict[object, list[tuple[int, float, Blocker]]] = defaultdict(list)
        self._unreservable: set[object] = set()
        self._awaited_ports: set[int] = set()

    def consider(self, request: Request) -> Blocker | None:
        if blocker := self._over_allowance(request):
            return blocker
        if request.ports and self._waits_for_port(request):
            self._awaited_ports |= request.ports
            return Blocker.PORT
        nodes = self._find(request)
        if isinstance(nodes, Blocker):
            return self._reserve(request) or nodes
        slots = take(request, nodes, self._free)
        for slot in slots:
            seconds, spare = self._reserved.get(slot.node, (0, None))
            if spare and not _ends_within(request, seconds):
                self._reserved[slot.node] = seconds, spare.without(spare.slot_for(request, slot.ports))
        self._charge(request)
        self.plan.placements.append(Placement(request, slots))
        self._holdings.append(self.plan.placements[-1].holding)
        return None

    def _over_allowance(self, request: Request) -> Blocker | None:
        if request.sweep is not None and self._sweeps.get(request.sweep, 1) < 1:
            return Blocker.SWEEP
        for left, wanted, blocker in (
            (self._gpus, request.gpus, Blocker.GPU_QUOTA),
            (self._cpus, request.cpus, Blocker.CPU_QUOTA),
        ):
            if wanted and wanted * request.replicas > left.get(request.team, math.inf):
                left[request.team] = 0  # or the team's smaller jobs would keep this one out for ever
                return blocker
        return None

    def _charge(self, request: Request) -> None:
        for left, wanted in ((self._gpus, request.gpus), (self._cpus, request.cpus)):
            if request.team in left:
                left[request.team] -= wanted * request.replicas
        if request.sweep in self._sweeps:
            self._sweeps[request.sweep] -= 1

    def _waits_for_port(self, request: Request) -> bool:
        """That can take days, so such a job holds back only those that want a port of its own."""
        rooms = self._free.values()
        return bool(request.ports & self._awaited_ports) or (
            bool(rooms) and all(request.ports & room.busy_ports for room in rooms)
        )

    def _find(self, request: Request) -> list[int] | Blocker:
        misfits = self._misfits[request.shape, request.ports]
        for replicas, seconds, blocker in misfits:
            as_many = (
                request.replicas >= replicas if blocker is Blocker.ROOM else request.replicas == replicas
            )
            if as_many and request.seconds >= seconds:
                return blocker
        if nodes := spread(request, self._offers(request)):
            return nodes
        if fit(request, (self._free[node] for node in self._candidates[request.shape])):
            misfits.append((request.replicas, request.seconds, Blocker.JOBS_AHEAD))
            return Blocker.JOBS_AHEAD
        misfits.insert(0, (request.replicas, 0, Blocker.ROOM))
        return Blocker.ROOM

    def _offers(self, request: Request) -> Iterator[tuple[Room, int]]:
        if request.shape not in self._candidates:
            self._candidates[request.shape] = list(reversed(self._free))
        nodes = self._candidates[request.shape]
        for position in reversed(range(len(nodes))):
            room = self._free[nodes[position]]
            count = room.copies(request)
            if not count:
                del nodes[position]
                continue
            seconds, spare = self._reserved.get(room.node, (0, None))
            if spare and not _ends_within(request, seconds):
                count = 0 if request.ports & spare.busy_ports else min(count, spare.copies(request))
            yield room, count

    def _reserve(self, request: Request) -> Blocker | None:
        """Keep nodes for a job that must wait. A node is kept for one job at a time."""
        kind = request.shape, request.replicas, request.ports
        if self._reservations_tried[request.gpu_kind] >= MAX_RESERVATIONS or kind in self._unreservable:
            return None
        self._reservations_tried[request.gpu_kind] += 1
        rooms = {node: room for node, room in self._free.items() if node not in self._reserved}
        standing = [each for each in self._holdings if each.job not in self.plan.preemptions]
        by_force = reservations.by_preempting(request, rooms, standing)
        reservation = by_force or reservations.by_waiting(
            request, rooms, sorted(self._holdings, key=lambda each: (each.seconds, each.job))
        )
        if reservation is None:
            self._unreservable.add(kind)
            return None
        self._reserved |= {node: (reservation.seconds, spare) for node, spare in reservation.spare.items()}
        self._charge(request)
        self.plan.preemptions |= {victim.job: request.job for victim in reservation.victims}
        if self.plan.first_in_line is None:
            self.plan.first_in_line = request.job
        return Blocker.PREEMPTION if by_force else None


def _ends_within(request: Request, seconds: float) -> bool:
    return request.seconds <= seconds < math.inf
