"""More clusters than the one that a server makes for itself, as rows in the database."""

from jobs.compute.hardware import instance_sizes
from jobs.compute.models import Cluster


def cards(kind, count):
    memory = int(kind.rpartition(".")[2].removesuffix("g")) << 30
    return [
        {"uuid": f"GPU-{kind}-{n}", "name": kind, "kind": kind, "memory_bytes": memory} for n in range(count)
    ]


def add_cluster(name, kind, count, price_per_gpu=None, **node):
    cluster = Cluster.objects.create(name=name)
    size = {"cpus": 16, "memory_bytes": 64 << 30, "gpus": cards(kind, count), "isolation": "none"}
    for instance, sizes in instance_sizes(cluster.nodes.create(name=name, **size | node)):
        price = price_per_gpu * sizes["gpus"] if price_per_gpu and "gpus" in sizes else None
        cluster.instance_types.create(name=instance, hourly_price=price, **sizes)
    return cluster
