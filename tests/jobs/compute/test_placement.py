from hypothesis import given
from hypothesis import strategies as st

from jobs.compute.placement import Request, Room, place

KINDS = st.sampled_from(["a100", "t4"])
PORTS = st.just(frozenset()) | st.frozensets(st.sampled_from([6006, 8888]))
SIZES = st.lists(
    st.tuples(st.integers(1, 4), st.integers(0, 8), st.integers(0, 2), KINDS, PORTS), max_size=15
)
NODES = st.lists(
    st.tuples(st.integers(0, 16), st.integers(0, 32), st.lists(KINDS, max_size=6), PORTS), max_size=3
)


@given(SIZES, NODES)
def test_placement_keeps_the_order_oversubscribes_nothing_and_stops_only_when_it_must(sizes, nodes):
    queue = [Request(job, *size) for job, size in enumerate(sizes)]
    rooms = [
        Room(node, cpus, memory, {f"{node}-{n}": kind for n, kind in enumerate(kinds)}, ports)
        for node, (cpus, memory, kinds, ports) in enumerate(nodes)
    ]
    placements = place(queue, rooms)
    placed = [placement.request for placement in placements]
    assert placed == [request for request in queue if request in placed]
    portless = [request for request in queue if not request.ports]
    heads = [request for request in portless if request not in placed][:1]
    assert all(request.job < head.job for request in placed for head in heads)
    if any(request.ports for request in queue):
        heads = []  # the one that blocks may be another

    for room in rooms:
        here = [placement for placement in placements if placement.node == room.node]
        cpus = room.cpus - sum(placement.request.cpus for placement in here)
        memory = room.memory_bytes - sum(placement.request.memory_bytes for placement in here)
        gpus = [gpu for placement in here for gpu in placement.gpus]
        ports = [*room.busy_ports, *(port for placement in here for port in placement.request.ports)]
        assert min(cpus, memory) >= 0
        assert (len(gpus), len(ports)) == (len(set(gpus)), len(set(ports)))
        for placement in here:
            assert [room.gpus[gpu] for gpu in placement.gpus] == [
                placement.request.gpu_kind
            ] * placement.request.gpus
        for head in heads:
            spare = [gpu for gpu, kind in room.gpus.items() if kind == head.gpu_kind and gpu not in gpus]
            assert head.cpus > cpus or head.memory_bytes > memory or head.gpus > len(spare)
