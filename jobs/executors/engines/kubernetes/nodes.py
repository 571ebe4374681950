"""The kinds of node that the cluster has."""

from jobs.executors.engines.engine import Machine
from jobs.executors.engines.kubernetes.api import Json

_GPUS, _PRODUCT, _MEGABYTES = "nvidia.com/gpu", "nvidia.com/gpu.product", "nvidia.com/gpu.memory"
# A node's own pods need some of what it offers.
_SHARE = 0.9


def machines(nodes: list[Json]) -> list[Machine]:
    from kubernetes.utils import parse_quantity

    found = []
    for node in nodes:
        offered, labels = node["status"].get("allocatable", {}), node["metadata"].get("labels", {})
        taints = [each for each in node["spec"].get("taints", []) if each["effect"] != "PreferNoSchedule"]
        if any(each["key"] != _GPUS for each in taints) or "cpu" not in offered:
            continue
        cpus, memory = (int(float(parse_quantity(offered[name])) * _SHARE) for name in ("cpu", "memory"))
        options: Json = {"tolerations": [{"key": _GPUS, "operator": "Exists"}]}
        if product := labels.get(_PRODUCT, ""):
            options["node_selector"] = {_PRODUCT: product}
        gpus = int(parse_quantity(offered.get(_GPUS, 0)))
        gpu_memory = int(labels.get(_MEGABYTES, 0)) << 20
        found.append(Machine("", max(1, cpus), memory, gpus, product, gpu_memory, gpu_options=options))
    return found
