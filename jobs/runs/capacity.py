"""What each cluster has free, as the live replicas tell it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from jobs.compute.actions import usable_instance_types
from jobs.compute.models import Cluster, InstanceType, Node
from jobs.compute.rooms import CONTAINERS, PEERS, Boundless, Request, Room, Slot
from jobs.runs.models import Replica

# What `slot_of` needs of a replica.
SLOT_FIELDS = ("node", "cpus", "memory_bytes", "gpus", "ports", "peer_port", "attempt__master_port")


@dataclass(frozen=True)
class Offer:
    instance: InstanceType
    # None where an engine does the placing.
    free: int | None
    total: int | None


def request_for(instance: InstanceType, needs: frozenset[str] = frozenset()) -> Request:
    """Of no job in particular."""
    return Request(0, instance.cpus, instance.memory_bytes, instance.gpus, instance.gpu_kind, needs=needs)


def whole(node: Node) -> Room:
    gpus = {gpu["uuid"]: gpu["kind"] for gpu in node.gpus}
    abilities = frozenset({CONTAINERS} if node.container_runtime else ())
    return (Boundless if node.is_gateway else Room)(
        node.pk, node.cpus, node.memory_bytes, gpus, abilities=abilities
    )


def whole_rooms(nodes: Collection[Node]) -> dict[int, Room]:
    """Of one cluster."""
    on_one_machine = all(node.is_on_loopback for node in nodes)
    rooms = {node.pk: whole(node) for node in nodes}
    for node in nodes:
        if on_one_machine or not node.is_on_loopback:
            rooms[node.pk] = replace(rooms[node.pk], abilities=rooms[node.pk].abilities | {PEERS})
    return rooms


def needs_of(image: str | None, replicas: int) -> frozenset[str]:
    return frozenset([CONTAINERS] * bool(image) + [PEERS] * (replicas > 1))


def slot_of(replica: dict[str, Any], node: Room | None) -> Slot:
    gpus = {uuid: node.gpus.get(uuid, "") if node else "" for uuid in replica["gpus"]}
    ports = {*replica["ports"], replica["peer_port"], replica["attempt__master_port"]} - {None}
    return Slot(replica["node"], replica["cpus"], replica["memory_bytes"], gpus, frozenset(ports))


def free_rooms(cluster: Cluster) -> dict[Node, Room]:
    """Also of the nodes that take no jobs now."""
    nodes = list(cluster.nodes.serving().filter(is_gateway=False))
    rooms = {node.pk: whole(node) for node in nodes}
    for replica in Replica.objects.live().filter(node__cluster=cluster).values(*SLOT_FIELDS):
        if room := rooms.get(replica["node"]):
            rooms[room.node] = room.without(slot_of(replica, room))
    return {node: rooms[node.pk] for node in nodes}


def offer(instance: InstanceType, rooms: dict[Node, Room]) -> Offer:
    if not rooms and instance.cluster.engine:
        return Offer(instance, None, None)
    request = request_for(instance)
    free = sum(room.copies(request) for node, room in rooms.items() if node.takes_jobs)
    return Offer(instance, free, total=sum(whole(node).copies(request) for node in rooms))


def offers(cluster: Cluster) -> list[Offer]:
    rooms = free_rooms(cluster)
    return [offer(instance, rooms) for instance in usable_instance_types(cluster)]
