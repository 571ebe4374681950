from typing import Any

from django.db import transaction

from jobs.accounts.models import User
from jobs.compute.hardware import common_sizes
from jobs.compute.models import LOCAL, Cluster, InstanceType, Node
from runyard.errors import SpecError, suggest


@transaction.atomic
def register_local_node(hardware: dict[str, Any]) -> Node:
    """Bring the built-in node in line with this machine."""
    cluster = default_cluster()
    node, _ = Node.objects.update_or_create(
        cluster=cluster, built_in=True, defaults=hardware | {"removed_at": None}
    )
    follow_hardware(cluster)
    return node


def default_cluster() -> Cluster:
    return Cluster.objects.filter(executor=LOCAL).first() or Cluster.objects.create(name="local")


def follow_hardware(cluster: Cluster) -> None:
    """Types that no longer fit stay for their old jobs."""
    for name, size in common_sizes(cluster.nodes.serving()).items():
        instance, _ = InstanceType.objects.get_or_create(
            cluster=cluster, name=name, defaults={**size, "generated": True}
        )
        InstanceType.objects.filter(pk=instance.pk, generated=True).update(**size)


def cluster_named(user: User, name: str | None) -> Cluster:
    clusters = {cluster.name: cluster for cluster in Cluster.objects.visible_to(user)}
    if not name:  # a server that runs no jobs itself may have nothing but an engine
        with_nodes = (
            each.name for each in clusters.values() if len(clusters) > 1 and each.nodes.serving().exists()
        )
        name = next(with_nodes, next(iter(clusters), "local"))
    if name not in clusters:
        raise SpecError({"cluster": f'There is no cluster "{name}". {suggest(name, clusters)}'})
    return clusters[name]


def usable_instance_types(cluster: Cluster) -> list[InstanceType]:
    """What a new job may ask for, smallest first."""
    nodes = list(cluster.nodes.serving())
    offered = cluster.instance_types.filter(offered=True)
    usable = [instance for instance in offered if any(node.could_hold(instance) for node in nodes)]
    if cluster.engine:  # the default partition's, with the shortest names, go before any with less memory
        usable.sort(key=lambda each: (each.name != "cpu.1", each.gpus, each.cpus, len(each.name)))
    return usable
