"""Describe this machine. Needs no database, since a node has none."""

import os
import socket
from argparse import ArgumentTypeError
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

import psutil

from jobs.compute.gpu_names import gpu_kind
from runyard.errors import RunyardError
from training.supervisor import gpus, isolation, networking
from training.supervisor.images import runtimes
from training.supervisor.meters.gpu import GpuMeter, Readings


def survey(
    cpus: int | None, wanted_isolation: str | None, outbound: str | None, runtime: str | None
) -> dict[str, Any]:
    """Its hardware, and what it can do for sandboxes, ports and images. The keys are fields of a node."""
    # A runtime takes about as long to answer as the trial jobs below.
    pool = ThreadPoolExecutor()
    asking = pool.submit(runtimes.detect, runtime)
    pool.shutdown(wait=False)
    try:
        hardware = describe_this_machine(cpus, wanted_isolation)
    except ValueError as error:
        raise RunyardError(f"RUNYARD_ISOLATION: {error}") from None
    try:
        network = networking.detect(hardware["isolation"], outbound)
    except ValueError as error:
        raise RunyardError(f"RUNYARD_OUTBOUND: {error}") from None
    try:
        containers = asking.result()
    except ValueError as error:
        raise RunyardError(f"RUNYARD_CONTAINER_RUNTIME: {error}") from None
    if "runtime" in containers:
        containers |= asdict(networking.for_containers(containers, network, outbound))
    return hardware | {"networking": asdict(network), "containers": containers}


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


def sample(meter: GpuMeter) -> dict[str, Readings]:
    memory = psutil.virtual_memory()
    node: Readings = {"cpu_percent": psutil.cpu_percent(), "memory_bytes": memory.total - memory.available}
    return {"node": node, **meter.read()}


def slots_argument(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 65536:
        raise ArgumentTypeError("give a whole number from 1 to 65536")
    return int(text)
