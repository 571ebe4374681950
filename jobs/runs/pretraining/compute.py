"""A number of GPUs as an instance and replicas of it."""

from typing import Any

from jobs.accounts.models import User
from jobs.compute import accelerators
from jobs.compute.actions import cluster_named, usable_instance_types
from jobs.compute.models import InstanceType
from jobs.runs import capacity
from runyard.errors import SpecError
from runyard.spec.pretraining import Compute
from runyard.units import count_of


def spec_keys(user: User, compute: Compute) -> dict[str, Any]:
    """As few replicas as can be, since GPUs of one machine exchange gradients fastest."""
    keys = compute.model_dump(exclude={"gpus", "gpu_type"}, exclude_none=True)
    if not compute.gpus:
        if compute.gpu_type:
            raise SpecError({"compute.gpus": "Say how many GPUs of this type."})
        return keys
    for other in keys.keys() & {"replicas", "processes"}:
        raise SpecError({f"compute.{other}": "The number of GPUs decides this. Give one or the other."})
    cluster = cluster_named(user, compute.cluster)
    rooms = capacity.whole_rooms(cluster.nodes.serving()).values()

    def most_gpus(instance: InstanceType) -> int:
        together = capacity.request_for(instance, capacity.needs_of(None, replicas=2))
        return instance.gpus * max(1, sum(room.copies(together) for room in rooms))

    with_gpus = [each for each in usable_instance_types(cluster) if each.gpus]
    fitting = [
        each
        for each in with_gpus
        if compute.instance in (None, each.name)
        and (not compute.gpu_type or accelerators.is_of_type(each.gpu_kind, _plain(compute.gpu_type)))
        and compute.gpus % each.gpus == 0
        and compute.gpus <= most_gpus(each)
    ]
    if not fitting:
        wanted = " of ".join(
            filter(None, [count_of(compute.gpus, "GPU"), compute.instance or compute.gpu_type])
        )
        offered = ", ".join(f"{each} (up to {count_of(most_gpus(each), 'GPU')})" for each in with_gpus)
        advice = f"It offers {offered}." if offered else "It has none; leave gpus out to train on CPUs."
        raise SpecError({"compute.gpus": f"The cluster {cluster} cannot give {wanted}. {advice}"})
    best = max(fitting, key=lambda each: (each.gpus, each.gpu_memory_bytes, each.cpus))
    replicas = compute.gpus // best.gpus
    return keys | {"instance": best.name} | ({"replicas": replicas} if replicas > 1 else {})


def _plain(gpu_type: str) -> str:
    """MosaicML writes a100_80gb."""
    return gpu_type.replace("_", "-")
