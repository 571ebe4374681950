"""Describe this machine, and derive instance types from a node."""

import os
import socket
from collections import Counter
from collections.abc import Iterator
from typing import Any

import psutil

from jobs.compute.gpu_names import gpu_kind
from jobs.compute.models import Node
from training.supervisor import gpus, isolation


def describe_this_machine(cpus: int | None, wanted_isolation: str | None) -> dict[str, Any]:
    sandbox = isolation.detect(wanted_isolation)
    usable_cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "name": socket.gethostname(),
        "cpus": cpus or usable_cpus or 1,
        "memory_bytes": psutil.virtual_memory().total,
        "gpus": [
            {
                "uuid": gpu.uuid,
                "name": gpu.name,
                "kind": gpu_kind(gpu.name, gpu.memory_bytes),
                "memory_bytes": gpu.memory_bytes,
            }
            for gpu in gpus.discover()
        ],
        "isolation": sandbox.mode,
        "isolation_advice": sandbox.advice,
    }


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
