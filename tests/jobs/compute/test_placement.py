import math
from collections import Counter
from dataclasses import replace
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from jobs.compute import forecast
from jobs.compute.placement import Allowances, Blocker, Situation, place
from jobs.compute.rooms import CONTAINERS, Holding, Request, Room, Slot, fit

KINDS = st.sampled_from(["a100", "t4"])
PORTS = st.just(frozenset()) | st.frozensets(st.sampled_from([6006, 8888]))
ABILITIES = st.sampled_from([frozenset(), frozenset(), frozenset({CONTAINERS})])
REQUESTS = st.builds(
    Request,
    job=st.just(0),
    cpus=st.integers(1, 4),
    memory_bytes=st.integers(0, 8),
    gpus=st.integers(0, 2),
    gpu_kind=KINDS,
    ports=PORTS,
    replicas=st.sampled_from([1, 1, 2, 3]),
    needs=ABILITIES,
    team=st.integers(0, 2),
    priority=st.integers(0, 2),
    sweep=st.sampled_from([None, 1]),
    seconds=st.sampled_from([math.inf, 5, 50]),
)
NODES = st.lists(
    st.tuples(st.integers(2, 12), st.integers(8, 32), st.lists(KINDS, max_size=6), ABILITIES),
    min_size=1,
    max_size=4,
)
LIMITS = st.dictionaries(st.integers(0, 2), st.integers(0, 12))


def machines(nodes):
    return [
        Room(node, cpus, memory, {f"{node}-{n}": kind for n, kind in enumerate(kinds)}, abilities=abilities)
        for node, (cpus, memory, kinds, abilities) in enumerate(nodes)
    ]


def without(rooms, holdings):
    free = {room.node: room for room in rooms}
    for slot in (slot for holding in holdings for slot in holding.slots):
        free[slot.node] = free[slot.node].without(slot)
    return list(free.values())


def numbered(requests, first):
    return [replace(request, job=job) for job, request in enumerate(requests, first)]


@st.composite
def clusters(draw):
    """Whole nodes, the jobs that run on them, and a queue."""
    whole = machines(draw(NODES))
    earlier = place(numbered(draw(st.lists(REQUESTS, max_size=12)), 0), Situation(whole)).placements
    holdings = [replace(each.holding, preemptible=draw(st.booleans())) for each in earlier]
    return whole, holdings, numbered(draw(st.lists(REQUESTS, max_size=15)), 100)


def started(plan):
    return [placement.request.job for placement in plan.placements]


def cpus(job, size, **more):
    return Request(job, size, 0, **more)


def running(job, size, node=0, **more):
    return Holding(job, (Slot(node, size, 0),), **more)


@given(clusters())
def test_a_job_gets_all_its_replicas_or_none_and_no_slot_is_given_twice(cluster):
    whole, holdings, queue = cluster
    plan = place(queue, Situation(without(whole, holdings), holdings))
    assert sorted([*started(plan), *(request.job for request, _ in plan.waiting)]) == [
        each.job for each in queue
    ]
    for placement in plan.placements:
        request = placement.request
        assert len(placement.slots) == request.replicas
        assert placement.slots[0].ports == request.ports
        for slot in placement.slots:
            assert (slot.cpus, slot.memory_bytes) == (request.cpus, request.memory_bytes)
            assert [whole[slot.node].gpus[gpu] for gpu in slot.gpus] == [request.gpu_kind] * request.gpus
            assert request.needs <= whole[slot.node].abilities
    for room in whole:
        here = [
            slot for each in [*holdings, *plan.placements] for slot in each.slots if slot.node == room.node
        ]
        assert sum(slot.cpus for slot in here) <= room.cpus
        assert sum(slot.memory_bytes for slot in here) <= room.memory_bytes
        assert set(Counter(item for slot in here for item in [*slot.gpus, *slot.ports]).values()) <= {1}


@given(clusters())
def test_a_job_that_waits_for_room_does_not_fit_what_is_left(cluster):
    whole, holdings, queue = cluster
    plan = place(queue, Situation(without(whole, holdings), holdings))
    left = without(whole, [*holdings, *plan.placements])
    assert not any(fit(request, left) for request, blocker in plan.waiting if blocker is Blocker.ROOM)


@given(clusters(), LIMITS, LIMITS, st.integers(0, 3))
def test_quotas_and_the_cap_of_a_sweep_hold(cluster, gpus, cpus, cap):
    whole, holdings, queue = cluster
    plan = place(queue, Situation(without(whole, holdings), holdings, Allowances(gpus, cpus, {1: cap})))
    placed = [placement.request for placement in plan.placements]
    for team in range(3):
        own = [request for request in placed if request.team == team]
        assert sum(each.gpus * each.replicas for each in own) <= gpus.get(team, math.inf)
        assert sum(each.cpus * each.replicas for each in own) <= cpus.get(team, math.inf)
    assert sum(request.sweep == 1 for request in placed) <= cap


@given(clusters())
def test_jobs_of_a_lower_priority_change_nothing_for_those_above(cluster):
    whole, holdings, queue = cluster
    situation = Situation(without(whole, holdings), holdings)
    upper = [request for request in queue if request.priority]
    among_all = [each for each in place(queue, situation).placements if each.request.priority]
    assert among_all == place(upper, situation).placements


@given(clusters())
def test_only_weaker_preemptible_jobs_are_stopped_and_only_if_that_helps(cluster):
    whole, holdings, queue = cluster
    plan = place(queue, Situation(without(whole, holdings), holdings))
    for request in queue:
        victims = [each for each in holdings if plan.preemptions.get(each.job) == request.job]
        assert all(each.preemptible and each.priority < request.priority for each in victims)
        if victims:
            assert fit(request, without(whole, [each for each in holdings if each not in victims]))


@settings(max_examples=40)
@given(NODES, REQUESTS, st.lists(st.tuples(REQUESTS, st.integers(1, 5)), min_size=1, max_size=6))
def test_no_stream_of_later_jobs_starves_a_large_one(nodes, large, stream):
    whole = machines(nodes)
    most = sum(room.copies(large) for room in whole)
    if not most:
        return
    large = replace(large, replicas=most, priority=0, ports=frozenset())
    ids, queue, holdings, ends, last_starts, lasts = count(), {}, {}, {}, {}, {}
    for now in range(150):
        if now == 3:
            large = queue[job] = replace(large, job=(job := next(ids)))
        for request, seconds in stream if len(queue) < 12 else ():
            if fit(request, whole):
                job = next(ids)
                queue[job], lasts[job] = replace(request, job=job, priority=0), seconds
        holdings = {
            job: replace(each, seconds=each.seconds - 1) for job, each in holdings.items() if ends[job] > now
        }
        live = list(holdings.values())
        plan = place(queue.values(), Situation(without(whole, live), live, last_starts=last_starts))
        if now >= 3 and large.job in started(plan):
            return
        for placement in plan.placements:
            job = queue.pop(placement.request.job).job
            holdings[job], ends[job] = placement.holding, now + lasts[job]
            last_starts[placement.request.team] = now + 1
        if plan.first_in_line is not None:
            queue[plan.first_in_line] = replace(queue[plan.first_in_line], keeps_turn=True)
    raise AssertionError("The large job never started.")


def test_teams_take_turns_and_the_one_that_holds_less_goes_first():
    queue = [cpus(job, 1, team=1) for job in range(1, 5)] + [cpus(job, 1, team=2) for job in range(5, 9)]
    assert started(place(queue, Situation([Room(0, 4, 0)]))) == [1, 5, 2, 6]
    assert started(place(queue, Situation([Room(0, 3, 0)], [running(0, 2, team=1)]))) == [5, 6, 1]
    assert started(place(queue, Situation([Room(0, 1, 0)], last_starts={1: 9, 2: 3}))) == [5]


def test_backfill_takes_only_jobs_that_end_in_time_or_use_what_is_spare():
    queue = [cpus(1, 7), cpus(2, 2), cpus(3, 2, seconds=101), cpus(4, 2, seconds=100), cpus(5, 1), cpus(6, 1)]
    plan = place(queue, Situation([Room(0, 4, 0)], [running(0, 4, seconds=100)]))
    assert started(plan) == [4, 5]
    assert [blocker for _, blocker in plan.waiting] == [Blocker.ROOM] + [Blocker.JOBS_AHEAD] * 3
    assert started(place(queue, Situation([Room(0, 4, 0)], [running(0, 4)]))) == [5]


def test_a_job_that_waits_for_its_quota_is_not_overtaken_within_its_team():
    queue = [cpus(1, 4, team=1), cpus(2, 1, team=1), cpus(3, 1, team=2)]
    plan = place(queue, Situation([Room(0, 8, 0)], allowances=Allowances(cpus={1: 3})))
    assert (started(plan), {blocker for _, blocker in plan.waiting}) == ([3], {Blocker.CPU_QUOTA})


def test_preemption_takes_the_fewest_and_newest_and_waits_for_those_that_are_stopping():
    holdings = [
        running(1, 1, preemptible=True),
        running(2, 2, preemptible=True),
        running(3, 1, preemptible=True),
    ]
    urgent = [cpus(9, 2, priority=1)]
    assert place(urgent, Situation([Room(0, 0, 0)], holdings)).preemptions == {2: 9}
    holdings[1] = replace(holdings[1], stopping=True)
    plan = place(urgent, Situation([Room(0, 0, 0)], holdings))
    assert (plan.preemptions, plan.waiting[0][1]) == ({}, Blocker.PREEMPTION)


def test_small_jobs_fill_one_node_and_leave_the_gpu_node_alone():
    rooms = [Room(0, 4, 0, {"gpu": "t4"}), Room(1, 8, 0), Room(2, 8, 0)]
    plan = place([cpus(job, 2) for job in range(4)], Situation(rooms))
    assert {slot.node for placement in plan.placements for slot in placement.slots} == {1}


def test_the_forecast_adds_up_the_jobs_ahead_and_admits_what_it_cannot_know():
    situation = Situation([Room(0, 0, 0)], [running(0, 4, seconds=100)])
    queue = [cpus(1, 4, seconds=50), cpus(2, 4), cpus(3, 4)]
    assert [forecast.start_of(job, queue, situation, {}) for job in (1, 2, 3)] == [100, 150, None]
    assert forecast.start_of(3, queue, situation, {0: 10, 2: 7}) == 67


def test_a_backlog_for_one_kind_of_gpu_leaves_the_others_their_reservations():
    rooms = [Room(node, 8, 0) for node in range(9)] + [Room(9, 7, 0, {"free": "t4"})]
    holdings = [Holding(node, (Slot(node, 1, 0, {f"h{node}": "h100"}),)) for node in range(9)]
    holdings.append(Holding(9, (Slot(9, 1, 0, {"held": "t4"}),), preemptible=True))
    queue = [Request(job, 1, 0, 1, "h100", priority=2) for job in range(10, 30)] + [
        Request(30, 1, 0, 2, "t4", priority=1)
    ]
    assert place(queue, Situation(rooms, holdings)).preemptions == {9: 30}
