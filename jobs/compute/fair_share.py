"""The order of the queue. Pure."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence

from jobs.compute.rooms import Holding, Request, Room


def in_order(
    queue: Iterable[Request],
    rooms: Sequence[Room],
    holdings: Sequence[Holding],
    last_starts: Mapping[int, int],
) -> list[Request]:
    """By priority. Within one, the team that holds the least goes next, with its oldest job.

    Each job counts towards its team's share from its place on, so teams take turns. Of teams that hold
    the same, the one with the lowest number in `last_starts` goes first.
    """
    shares = _Shares(rooms, holdings)
    ordered: list[Request] = []
    levels: dict[tuple[int, bool], dict[int, deque[Request]]] = defaultdict(lambda: defaultdict(deque))
    for request in sorted(queue, key=lambda request: request.job):
        if request.cpus:
            levels[request.priority, request.keeps_turn][request.team].append(request)
        else:
            ordered.append(request)  # it takes no slot, so it delays nobody
    for _, teams in sorted(levels.items(), reverse=True):
        turns = [(shares.of(team), last_starts.get(team, 0), own[0].job, team) for team, own in teams.items()]
        heapq.heapify(turns)
        while turns:
            _, last_start, _, team = heapq.heappop(turns)
            request = teams[team].popleft()
            ordered.append(request)
            shares.add(team, request.cpus, request.memory_bytes, request.gpus, request.replicas)
            if teams[team]:
                heapq.heappush(turns, (shares.of(team), last_start, teams[team][0].job, team))
    return ordered


class _Shares:
    """A team's share is the largest of its fractions of the cluster's CPUs, memory and GPUs."""

    def __init__(self, rooms: Sequence[Room], holdings: Sequence[Holding]) -> None:
        self._held: dict[int, list[int]] = defaultdict(lambda: [0, 0, 0])
        for holding in holdings:
            for slot in holding.slots:
                self.add(holding.team, slot.cpus, slot.memory_bytes, len(slot.gpus))
        free = [(room.cpus, room.memory_bytes, len(room.gpus)) for room in rooms]
        self._totals = [
            max(1, sum(column)) for column in zip((0, 0, 0), *free, *self._held.values(), strict=True)
        ]

    def add(self, team: int, cpus: int, memory_bytes: int, gpus: int, times: int = 1) -> None:
        held = self._held[team]
        held[0] += cpus * times
        held[1] += memory_bytes * times
        held[2] += gpus * times

    def of(self, team: int) -> float:
        held, totals = self._held[team], self._totals
        return max(held[0] / totals[0], held[1] / totals[1], held[2] / totals[2])
