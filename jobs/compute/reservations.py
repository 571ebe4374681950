"""Where and when a job that does not fit now will fit. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from jobs.compute.rooms import Holding, Request, Room, fit, take


@dataclass(frozen=True)
class Reservation:
    seconds: float  # from now; infinite if it waits for a job without a time limit
    spare: dict[int, Room]  # what the job will leave free on each of its nodes
    victims: tuple[Holding, ...] = ()


def by_waiting(
    request: Request, rooms: Mapping[int, Room], soonest_first: Iterable[Holding]
) -> Reservation | None:
    """The order must be the same in every pass, or the job could wait for ever new holders."""
    found = _release_until_it_fits(request, rooms, soonest_first)
    if found is None:
        return None
    released, nodes, then = found
    take(request, nodes, then)
    seconds = max((holding.seconds for holding in released), default=0)
    return Reservation(seconds, {node: then[node] for node in nodes})


def by_preempting(
    request: Request, rooms: Mapping[int, Room], holdings: Sequence[Holding]
) -> Reservation | None:
    """Stops nobody unless that lets the job start, and nobody whose slots it can do without."""
    weaker = [each for each in holdings if each.preemptible and each.priority < request.priority]
    if not weaker:
        return None
    stopping = [each for each in holdings if each.stopping]
    # The newest have the least to lose.
    weaker = sorted(
        (each for each in weaker if not each.stopping), key=lambda each: (each.priority, -each.job)
    )
    found = _release_until_it_fits(request, rooms, [*stopping, *weaker])
    if found is None:
        return None
    released, nodes, all_rooms = found
    then = {node: all_rooms[node] for node in nodes}
    victims = []
    for holding in reversed(released):
        slots = [slot for slot in holding.slots if slot.node in then]
        if holding.stopping or not slots:
            continue
        spared = dict(then)
        for slot in slots:
            spared[slot.node] = spared[slot.node].without(slot)
        if still := fit(request, spared.values()):
            then, nodes = spared, still
        else:
            victims.append(holding)
    take(request, nodes, then)
    return Reservation(0, {node: then[node] for node in nodes}, tuple(victims))


def _release_until_it_fits(
    request: Request, rooms: Mapping[int, Room], holdings: Iterable[Holding]
) -> tuple[list[Holding], list[int], dict[int, Room]] | None:
    then = dict(rooms)
    copies = {node: count for node, room in then.items() if (count := room.copies(request))}
    total = sum(copies.values())
    released: list[Holding] = []
    remaining = iter(holdings)
    while True:
        if total >= request.replicas and (nodes := fit(request, (then[node] for node in copies))):
            return released, nodes, then
        if (holding := next(remaining, None)) is None:
            return None
        released.append(holding)
        for slot in holding.slots:
            if slot.node in then:
                then[slot.node] = then[slot.node].given_back(slot)
                if count := then[slot.node].copies(request):
                    total += count - copies.get(slot.node, 0)
                    copies[slot.node] = count
