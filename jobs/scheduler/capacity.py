"""What each cluster has free, as the live replicas tell it."""

from collections.abc import Iterable
from dataclasses import dataclass

from jobs.compute.actions import usable_instance_types
from jobs.compute.models import Cluster, InstanceType, Node
from jobs.runs.models import Replica
from jobs.scheduler.placement import Request, Room


@dataclass(frozen=True)
class Offer:
    instance: InstanceType
    free: int
    total: int


def request_for(instance: InstanceType, job: int = 0, ports: Iterable[int] = ()) -> Request:
    return Request(
        job, instance.cpus, instance.memory_bytes, instance.gpus, instance.gpu_kind, frozenset(ports)
    )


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
