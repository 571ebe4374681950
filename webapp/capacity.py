"""Clusters and instance types with what is in use right now, for pages and API alike."""

from collections.abc import Iterable
from dataclasses import dataclass

from jobs.compute.models import Cluster, InstanceType, Node
from jobs.runs import capacity
from jobs.runs.models import Job, Replica, State
from jobs.runs.snapshot import waiting_in_engine


@dataclass(frozen=True)
class NodeUse:
    node: Node
    cpus_used: int
    memory_bytes_used: int
    gpus_used: int

    @property
    def gpus(self) -> int:
        return len(self.node.gpus)

    @property
    def gpu_kinds(self) -> list[str]:
        return sorted({gpu["kind"] for gpu in self.node.gpus})


@dataclass(frozen=True)
class EngineUse:
    gateway: Node
    waiting_jobs: int
    cpus_used: int
    gpus_used: int


@dataclass(frozen=True)
class ClusterUse:
    cluster: Cluster
    nodes: list[NodeUse]
    queued_jobs: int
    engine: EngineUse | None = None


@dataclass(frozen=True)
class InstanceUse:
    instance: InstanceType
    # None where an engine does the placing.
    free: int | None
    total: int | None  # 0 if no node could fit it


def cluster_use(cluster: Cluster) -> ClusterUse:
    nodes = [
        NodeUse(
            node,
            cpus_used=node.cpus - room.cpus,
            memory_bytes_used=node.memory_bytes - room.memory_bytes,
            gpus_used=len(node.gpus) - len(room.gpus),
        )
        for node, room in capacity.free_rooms(cluster).items()
    ]
    queued = Job.objects.filter(cluster=cluster, state=State.QUEUED).count()
    if not cluster.engine:
        return ClusterUse(cluster, nodes, queued)
    held = list(Replica.objects.live().filter(node__cluster=cluster).exclude(granted_at=None))
    gpus, cpus = sum(len(each.gpus) for each in held), sum(each.cpus for each in held)
    engine = EngineUse(cluster.gateway, waiting_in_engine(cluster).count(), cpus, gpus)
    return ClusterUse(cluster, nodes, queued, engine)


def instance_use(instances: Iterable[InstanceType]) -> list[InstanceUse]:
    instances = list(instances)
    rooms = {cluster: capacity.free_rooms(cluster) for cluster in {each.cluster for each in instances}}
    offers = [capacity.offer(instance, rooms[instance.cluster]) for instance in instances]
    return [InstanceUse(offer.instance, offer.free, offer.total) for offer in offers]
