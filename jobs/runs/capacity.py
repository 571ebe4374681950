"""What each cluster has free, as the live replicas tell it, and who waits for it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby

from django.db.models import Q, QuerySet

from jobs.compute import exposure
from jobs.compute.actions import usable_instance_types
from jobs.compute.models import Cluster, InstanceType, Node
from jobs.compute.placement import Request, Room, place
from jobs.runs.models import Job, Replica, State
from runyard.spec import JobSpec


@dataclass(frozen=True)
class Offer:
    instance: InstanceType
    free: int
    total: int


@dataclass(frozen=True)
class Prospect:
    """How a job that is submitted now would fare on an instance."""

    instance: InstanceType
    starts_at_once: bool
    jobs_queued: int


def request_for(instance: InstanceType, job: int = 0, ports: Iterable[int] = ()) -> Request:
    return Request(
        job, instance.cpus, instance.memory_bytes, instance.gpus, instance.gpu_kind, frozenset(ports)
    )


def waiting(cluster: Cluster) -> QuerySet[Job]:
    """Oldest first, without those whose hardware has gone: they would block the queue for ever."""
    nodes = list(cluster.nodes.all())
    fitting = [size for size in cluster.instance_types.all() if any(node.could_hold(size) for node in nodes)]
    queued = Job.objects.filter(state=State.QUEUED, instance__in=fitting).select_related("instance")
    # Companions take no slot, so they delay nobody by going first.
    return queued.alias(takes_slot=Q(companion_of=None)).order_by("takes_slot", "id")


def request_of(job: Job) -> Request:
    ports = job.spec.get("ports", ())
    if ports and exposure.on_cluster(job.cluster, bool(job.spec.get("image"))).own_network:
        ports = ()  # it holds none of the node's
    if job.companion_of_id:
        return Request(job.pk, cpus=0, memory_bytes=0, ports=frozenset(ports))
    return request_for(job.instance, job.pk, ports)


def whole(node: Node) -> Room:
    return Room(node.pk, node.cpus, node.memory_bytes, {gpu["uuid"]: gpu["kind"] for gpu in node.gpus})


def free_rooms(cluster: Cluster) -> dict[Node, Room]:
    rooms = {node: whole(node) for node in cluster.nodes.all()}
    for replica in Replica.objects.live().filter(node__cluster=cluster):
        ports = [*replica.ports, replica.attempt.master_port]
        rooms[replica.node] = rooms[replica.node].without(
            replica.cpus, replica.memory_bytes, replica.gpus, ports
        )
    return rooms


def offers(cluster: Cluster) -> list[Offer]:
    rooms = free_rooms(cluster)
    return [
        Offer(
            instance,
            free=sum(room.copies(request_for(instance)) for room in rooms.values()),
            total=sum(whole(node).copies(request_for(instance)) for node in rooms),
        )
        for instance in usable_instance_types(cluster)
    ]


def prospects(instances: Iterable[InstanceType], spec: JobSpec) -> Iterator[Prospect]:
    """Plays the scheduler's next pass, with the new job at the end of the queue."""
    for cluster, own in groupby(instances, lambda instance: instance.cluster):
        rooms, queue = list(free_rooms(cluster).values()), waiting(cluster)
        jobs_queued = queue.count()
        for instance in own:
            request = request_of(Job(pk=0, cluster=cluster, instance=instance, spec=spec.to_dict()))
            placed = place(chain(map(request_of, queue.iterator(chunk_size=100)), [request]), rooms)
            yield Prospect(instance, any(each.request is request for each in placed), jobs_queued)
