"""Derive instance types from nodes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from jobs.compute.models import Node


def common_sizes(nodes: Iterable[Node]) -> dict[str, dict[str, Any]]:
    """Where nodes would give a name different sizes, the smallest, which fits on all of them."""
    sizes: dict[str, dict[str, Any]] = {}
    for node in (each for each in nodes if not each.is_gateway):
        for name, size in instance_sizes(node):
            sizes[name] = {key: min(value, sizes.get(name, size)[key]) for key, value in size.items()}
    return sizes


def instance_sizes(node: Node) -> Iterator[tuple[str, dict[str, Any]]]:
    """Powers of two and the whole node. CPUs and memory are shared out in proportion."""
    for count in _counts(node.cpus):
        yield f"cpu.{count}", {"cpus": count, "memory_bytes": node.memory_bytes * count // node.cpus}
    memory = {gpu["kind"]: gpu["memory_bytes"] for gpu in node.gpus}
    for kind, installed in Counter(gpu["kind"] for gpu in node.gpus).items():
        for count in _counts(installed):
            size = {
                "cpus": max(1, node.cpus * count // len(node.gpus)),
                "memory_bytes": node.memory_bytes * count // len(node.gpus),
                "gpus": count,
                "gpu_kind": kind,
                "gpu_memory_bytes": memory[kind],
            }
            yield f"{kind}.{count}", size


def _counts(most: int) -> list[int]:
    return sorted({most, *(1 << power for power in range(most.bit_length()))})
