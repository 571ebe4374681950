"""Take jobs off the queue."""

import random
import socket
import threading
from collections import defaultdict
from itertools import count, islice

from django.db import transaction

from jobs import hints, home
from jobs.compute.models import Cluster, Node
from jobs.compute.placement import Placement, place
from jobs.runs import lifecycle
from jobs.runs.models import Job, Reason, Replica, State
from jobs.runs.snapshot import Snapshot, newest_attempt
from training.supervisor.launch import JOB_PORTS

# In one transaction, which keeps every other writer waiting.
MAX_STARTS_AT_ONCE = 100


_wanted, _passing = threading.Event(), threading.Lock()


def schedule_soon() -> None:
    """Calls that come during a pass share the next one."""
    _wanted.set()
    while _wanted.is_set() and _passing.acquire(blocking=False):
        try:
            _wanted.clear()
            schedule()
        finally:
            _passing.release()


def schedule() -> None:
    for cluster in Cluster.objects.filter(pk__in=Job.objects.filter(state=State.QUEUED).values("cluster")):
        while not _one_pass(cluster):
            pass


def _one_pass(cluster: Cluster) -> bool:
    """Says whether all that can start has. The plan is made with no lock held, and dropped if it is stale."""
    snapshot = Snapshot(cluster)
    plan = place(snapshot.queue, snapshot.situation)
    has_turn = {request.job for request in snapshot.queue if request.keeps_turn}
    if plan.first_in_line is not None and plan.first_in_line not in has_turn:
        lifecycle.keep_turn(plan.first_in_line)
    allotter, newest = _Allotter(snapshot, plan.placements), snapshot.newest_attempt
    for start in range(0, len(plan.placements), MAX_STARTS_AT_ONCE):
        some = plan.placements[start : start + MAX_STARTS_AT_ONCE]
        nodes = {slot.node for placement in some for slot in placement.slots}
        with transaction.atomic():
            still_open = Node.objects.serving().filter(pk__in=nodes, drained=False).count() == len(nodes)
            if not still_open or newest_attempt() != newest:
                return False
            for placement in some:
                newest = _start(placement, snapshot, allotter) or newest
    return not plan.preemptions or _preempt(plan.preemptions, newest)


@transaction.atomic
def _preempt(preemptions: dict[int, int], newest: int) -> bool:
    if newest_attempt() != newest:
        return False
    for victim, stronger in preemptions.items():
        if Job.objects.filter(pk=stronger, state=State.QUEUED).exists():
            lifecycle.stop(
                lifecycle.locked(victim), Reason.PREEMPTED, "It makes room for a job of a higher priority."
            )
    return True


class _Allotter:
    """Hands out what placement only counts: particular ports and CPUs."""

    def __init__(self, snapshot: Snapshot, placements: list[Placement]) -> None:
        self._nodes = snapshot.nodes
        self._ports = {room.node: set(room.busy_ports) for room in snapshot.situation.rooms}
        for placement in placements:
            self._ports[placement.slots[0].node] |= placement.request.ports
        self._cores: dict[int, set[int]] = defaultdict(set)
        nodes = {slot.node for placement in placements for slot in placement.slots}
        for node, cores in Replica.objects.live().filter(node__in=nodes).values_list("node", "cores"):
            self._cores[node].update(cores)

    def cores(self, node: int, how_many: int) -> list[int]:
        if self._nodes[node].is_gateway:
            return []
        cores = list(islice((core for core in count() if core not in self._cores[node]), how_many))
        self._cores[node].update(cores)
        return cores

    def port(self, node_id: int, avoided: list[int]) -> int:
        node = self._nodes[node_id]
        if node.is_gateway:  # a pod has all ports to itself, and a Slurm task picks its own
            return next(port for port in JOB_PORTS if port not in avoided)
        taken = {*self._ports[node_id], *node.busy_ports, *avoided}
        # In random order, so that two servers on one machine seldom try the same port.
        start = random.randrange(len(JOB_PORTS))
        for offset in range(len(JOB_PORTS)):
            port = JOB_PORTS[start - offset]
            if port not in taken and (not node.built_in or _can_bind(port)):
                self._ports[node_id].add(port)
                return port
        raise OSError(f"No port from {JOB_PORTS.start} to {JOB_PORTS.stop - 1} is free on {node}.")


def _start(placement: Placement, snapshot: Snapshot, allotter: _Allotter) -> int | None:
    """The new attempt's id, unless the job has left the queue."""
    job = lifecycle.locked(placement.request.job)
    if not lifecycle.move(job, State.STARTING):
        return None
    slots, exposed = placement.slots, job.spec.get("ports", [])
    attempt = job.attempts.create(
        number=job.attempts.count() + 1, master_port=allotter.port(slots[0].node, exposed)
    )
    home.current().set_aside_earlier_run(job.pk, attempt.number)
    for index, slot in enumerate(slots):
        replica = attempt.replicas.create(
            index=index,
            node_id=slot.node,
            cpus=slot.cpus,
            memory_bytes=slot.memory_bytes,
            gpus=list(slot.gpus),
            ports=sorted(slot.ports),
            cores=allotter.cores(slot.node, slot.cpus),
            peer_port=allotter.port(slot.node, [*exposed, attempt.master_port]) if len(slots) > 1 else None,
        )
        snapshot.nodes[slot.node].tell(hints.LAUNCH, replica.pk)
    return attempt.pk


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True
