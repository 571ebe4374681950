"""Take jobs off the queue."""

import random
import socket

from django.db import transaction

from jobs import hints
from jobs.compute.models import Cluster
from jobs.compute.placement import Placement, place
from jobs.runs import capacity, lifecycle
from jobs.runs.models import Job, State
from runyard.units import count_of

# Below torchrun's default, 29500, and the ports that the kernel gives to outgoing connections.
MASTER_PORTS = range(20000, 29400)


def schedule() -> None:
    for cluster in Cluster.objects.filter(job__state=State.QUEUED).distinct():
        with transaction.atomic():
            Cluster.objects.select_for_update().get(pk=cluster.pk)  # one pass at a time
            rooms = list(capacity.free_rooms(cluster).values())
            placements = place(
                map(capacity.request_of, capacity.waiting(cluster).iterator(chunk_size=100)), rooms
            )
            busy_ports = {port for room in rooms for port in room.busy_ports}
            busy_ports.update(port for placement in placements for port in placement.request.ports)
            for placement in placements:
                _start(placement, busy_ports)


def waiting_for(job: Job) -> str | None:
    """Why a queued job has not started."""
    if job.state != State.QUEUED:
        return None
    rooms = capacity.free_rooms(job.cluster)
    if not any(node.could_hold(job.instance) for node in rooms):
        return f"No node fits {job.instance} any more. The job starts if one does again."
    lacking = [room.lacks(capacity.request_of(job)) for room in rooms.values()]
    if all(capacity.request_of(job).ports & room.busy_ports for room in rooms.values()):
        return f"Waiting for {lacking[0]}."
    if ahead := capacity.waiting(job.cluster).filter(pk__lt=job.pk).count():
        return f"Behind {count_of(ahead, 'job')} in the queue."
    return f"Next in the queue, waiting for {lacking[0]}." if all(lacking) else "About to start."


def _start(placement: Placement, busy_ports: set[int]) -> None:
    job = lifecycle.locked(placement.request.job)
    if not lifecycle.move(job, State.STARTING):
        return
    master_port = _free_port(busy_ports | {*job.spec.get("ports", ())})
    busy_ports.add(master_port)
    attempt = job.attempts.create(number=job.attempts.count() + 1, master_port=master_port)
    replica = attempt.replicas.create(
        index=0,
        node_id=placement.node,
        cpus=placement.request.cpus,
        memory_bytes=placement.request.memory_bytes,
        gpus=placement.gpus,
        ports=sorted(placement.request.ports),
    )
    hints.send_task(hints.LAUNCH, replica.pk)


def _free_port(promised: set[int]) -> int:
    # In random order, so that two servers on one machine seldom try the same port.
    start = random.randrange(len(MASTER_PORTS))
    for offset in range(len(MASTER_PORTS)):
        port = MASTER_PORTS[start - offset]
        if port not in promised and _can_bind(port):
            return port
    raise OSError(f"No port from {MASTER_PORTS.start} to {MASTER_PORTS.stop - 1} is free for torchrun.")


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True
