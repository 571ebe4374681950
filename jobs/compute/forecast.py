"""When waiting jobs are likely to start, found by playing the scheduler's passes forward. Pure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from jobs.compute.placement import Allowances, Situation, place
from jobs.compute.rooms import Holding, Request

# Nodes and jobs, summed over the passes. It keeps the answer quick on a large cluster.
MAX_WORK = 10_000


def start_of(
    job: int, queue: Sequence[Request], situation: Situation, expected: Mapping[int, float]
) -> float | None:
    """Seconds from now, or None if that hangs on a job whose end nobody can tell, or is too far off.

    `expected` holds, for the jobs of which it is known, how much longer they are likely to run.
    """
    now = 0.0
    rooms = {room.node: room for room in situation.rooms}
    holdings = {holding.job: holding for holding in situation.holdings}
    ends = {each.job: min(each.seconds, expected.get(each.job, math.inf)) for each in situation.holdings}
    waiting = {request.job: request for request in queue}
    given = situation.allowances
    gpus, cpus, sweeps = dict(given.gpus), dict(given.cpus), dict(given.sweeps)
    last_starts = dict(situation.last_starts)

    def count(holding: Holding, sign: int) -> None:
        for slot in holding.slots:
            if slot.node in rooms:
                room = rooms[slot.node]
                rooms[slot.node] = room.given_back(slot) if sign > 0 else room.without(slot)
            for left, amount in ((gpus, len(slot.gpus)), (cpus, slot.cpus)):
                if holding.team in left:
                    left[holding.team] += sign * amount
        if holding.sweep in sweeps:
            sweeps[holding.sweep] += sign

    for _ in range(max(2, MAX_WORK // (len(rooms) + len(holdings) + len(waiting)))):
        then = Situation([*rooms.values()], [*holdings.values()], Allowances(gpus, cpus, sweeps), last_starts)
        plan = place(waiting.values(), then)
        for placement in plan.placements:
            request = waiting.pop(placement.request.job)
            if request.job == job:
                return now
            holdings[request.job] = placement.holding
            count(placement.holding, -1)
            ends[request.job] = now + min(request.seconds, expected.get(request.job, math.inf))
            last_starts[request.team] = max(last_starts.values(), default=0) + 1
        if plan.first_in_line is not None:
            waiting[plan.first_in_line] = replace(waiting[plan.first_in_line], keeps_turn=True)
        ends |= dict.fromkeys(plan.preemptions, now)
        step = min(ends.values(), default=math.inf) - now
        if step == math.inf:
            return None
        now += step
        for ended in [each for each, end in ends.items() if end <= now + 1e-6]:
            del ends[ended]
            count(holdings.pop(ended), +1)
        holdings = {key: replace(each, seconds=each.seconds - step) for key, each in holdings.items()}
    return None
