"""What a server admin does to instance types."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import ProtectedError

from jobs.accounts import audit
from jobs.accounts.actions import check_name
from jobs.accounts.models import User
from jobs.accounts.permissions import require_admin
from jobs.compute import engines
from jobs.compute.actions import cluster_named
from jobs.compute.gpu_names import stated_gigabytes
from jobs.compute.hardware import common_sizes
from jobs.compute.models import Cluster, InstanceType, Node
from runyard.errors import Conflict, SpecError
from runyard.units import count_of, format_bytes, format_price

SIZE = ("cpus", "memory_bytes", "gpus", "gpu_kind")
# Less is a number whose unit was left out.
LEAST_MEMORY = 1 << 20
MAX_CPUS, MAX_GPUS, MAX_MEMORY = 65536, 1024, 1 << 50


@transaction.atomic
def create(
    user: User,
    name: str,
    cpus: int,
    memory_bytes: int | None = None,
    gpus: int = 0,
    gpu_kind: str = "",
    cluster: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> InstanceType:
    """Without `memory_bytes` it gets its CPUs' share of a node's memory."""
    require_admin(user)
    check_name("name", name)
    instance = InstanceType(
        cluster=cluster_named(user, cluster), name=name, cpus=cpus, gpus=gpus, gpu_kind=gpu_kind
    )
    if instance.cluster.instance_types.filter(name=name).exists():
        raise SpecError({"name": f'There is already an instance type "{name}". Choose another name.'})
    instance.options = engines.checked_options(instance.cluster, options or {})
    if memory_bytes is None and instance.cluster.engine:
        raise SpecError({"memory_bytes": f"Say how much to ask {instance.cluster.engine} for, as in 8GiB."})
    if memory_bytes is None:
        shares = (node.memory_bytes * min(cpus, node.cpus) // node.cpus for node in _nodes(instance))
        memory_bytes = min(shares)
    instance.memory_bytes = memory_bytes
    _fit(instance)
    instance.save()
    audit.record(user, "instance.create", instance, detail=describe(instance))
    return instance


@transaction.atomic
def update(
    user: User,
    instance: InstanceType,
    offered: bool | None = None,
    reset: bool = False,
    options: Mapping[str, Any] | None = None,
    **size: Any,
) -> None:
    """A changed size no longer follows the hardware; with `reset` it does again. None removes an option."""
    require_admin(user)
    Cluster.objects.select_for_update().get(pk=instance.cluster_id)  # not during a pass of the scheduler
    instance.refresh_from_db()
    if reset and size:
        raise SpecError({"reset": "Give a size or reset it, not both."})
    if reset and not (size := detected_size(instance)):
        raise SpecError({"reset": f"The hardware gives no size for {instance}."})
    before = [getattr(instance, field) for field in SIZE]
    for field, value in size.items():
        setattr(instance, field, value)
    if not instance.gpus:
        instance.gpu_kind = ""
    resized = before != [getattr(instance, field) for field in SIZE]
    if resized or (offered and not instance.offered):
        _fit(instance)
    if resized:
        _refuse_if_queued(instance)
    if resized or reset:
        instance.generated = reset
        audit.record(user, "instance.change", instance, detail=describe(instance))
    if (
        options
        and (merged := engines.checked_options(instance.cluster, instance.options | options))
        != instance.options
    ):
        instance.options = merged
        audit.record(user, "instance.change", instance, detail=json.dumps(merged))
    if offered not in (None, instance.offered):
        instance.offered = bool(offered)
        audit.record(user, "instance.offer" if offered else "instance.withdraw", instance)
    instance.save()


@transaction.atomic
def set_price(user: User, instance: InstanceType, hourly_price: float | str | None) -> None:
    """None or blank text clears it. Jobs keep the price at which they were submitted."""
    require_admin(user)
    instance.refresh_from_db()
    old, new = instance.hourly_price, _price(str(hourly_price).strip() if hourly_price is not None else "")
    if new != old:
        instance.hourly_price = new
        instance.save(update_fields=["hourly_price"])
        detail = f"{_price_text(new)} in {instance.cluster}, was {_price_text(old)}"
        audit.record(user, "instance.price", instance, detail=detail)


@transaction.atomic
def delete(user: User, instance: InstanceType) -> None:
    require_admin(user)
    if detected_size(instance):
        raise Conflict(
            f"{instance} comes from the hardware and would be back at the next start. Withdraw it."
        )
    try:
        instance.delete()
    except ProtectedError as error:
        jobs = count_of(len(error.protected_objects), "job")
        raise Conflict(f"{instance} is on record for {jobs}. Withdraw it instead.") from None
    audit.record(user, "instance.delete", instance)


def detected_size(instance: InstanceType) -> dict[str, Any]:
    """What the hardware would make of this name; empty if nothing."""
    size = common_sizes(instance.cluster.nodes.serving()).get(instance.name)
    return {"gpus": 0, **size} if size else {}


def describe(instance: InstanceType) -> str:
    gpus = f"{count_of(instance.gpus, f'{instance.gpu_kind} GPU')}, " if instance.gpus else ""
    return f"{gpus}{count_of(instance.cpus, 'CPU')} and {format_bytes(instance.memory_bytes)} of memory"


def _price(text: str) -> Decimal | None:
    if not text:
        return None
    # No comma: 1,500 is one and a half to some, and fifteen hundred to others.
    if not re.fullmatch(r"(?=\.?[0-9])[0-9]{0,8}(\.[0-9]{0,4}0*)?", text):
        rule = "from 0 to 99999999, with a point and up to 4 decimals, as in 2.50"
        raise SpecError({"hourly_price": f"Give a number of {settings.RUNYARD_CURRENCY} {rule}."})
    return round(Decimal(text), 4)


def _price_text(price: Decimal | None) -> str:
    return "no price" if price is None else f"{format_price(float(price), settings.RUNYARD_CURRENCY)} an hour"


def _nodes(instance: InstanceType) -> list[Node]:
    if nodes := list(instance.cluster.nodes.serving()):
        return nodes
    raise SpecError({"cluster": f"The cluster {instance.cluster} has no node."})


def _fit(instance: InstanceType) -> None:
    """Fill in what follows from the GPUs, and refuse a size for which jobs would wait for ever."""
    nodes = _nodes(instance)
    if instance.memory_bytes < LEAST_MEMORY:
        raise SpecError({"memory_bytes": "That is less than 1 MiB. Give a unit, as in 8GiB."})
    if instance.cluster.engine:
        return _describe_gpus(instance)
    instance.gpu_kind, instance.gpu_memory_bytes = _gpu_of(instance, nodes) if instance.gpus else ("", 0)
    if any(node.could_hold(instance) for node in nodes):
        return None
    gpus = max(sum(gpu["kind"] == instance.gpu_kind for gpu in node.gpus) for node in nodes)
    cpus, memory = max(node.cpus for node in nodes), max(node.memory_bytes for node in nodes)
    limits = {
        "gpus": (gpus, count_of(gpus, f"{instance.gpu_kind} GPU")),
        "cpus": (cpus, count_of(cpus, "CPU")),
        "memory_bytes": (memory, f"{format_bytes(memory)} ({count_of(memory, 'byte')}) of memory"),
    }
    errors = {
        field: f"No node of {instance.cluster} could fit this: the largest has {words}."
        for field, (most, words) in limits.items()
        if getattr(instance, field) > most
    }
    raise SpecError(errors or {"cluster": f"No one node of {instance.cluster} has {describe(instance)}."})


def _describe_gpus(instance: InstanceType) -> None:
    """Only the engine knows whether it fits, and says so of each job."""
    for field, most in (("gpus", MAX_GPUS), ("cpus", MAX_CPUS), ("memory_bytes", MAX_MEMORY)):
        if getattr(instance, field) > most:
            raise SpecError({field: "No node has that many."})
    instance.gpu_kind = (instance.gpu_kind or "gpu") if instance.gpus else ""
    check_name("gpu_kind", instance.gpu_kind or "none")
    instance.gpu_memory_bytes = (stated_gigabytes(instance.gpu_kind) or 0) << 30


def _gpu_of(instance: InstanceType, nodes: list[Node]) -> tuple[str, int]:
    memory = {gpu["kind"]: gpu["memory_bytes"] for node in nodes for gpu in node.gpus}
    if not memory:
        raise SpecError({"gpus": f"No node of {instance.cluster} could fit this: none has a GPU."})
    kind = instance.gpu_kind or (next(iter(memory)) if len(memory) == 1 else "")
    if kind not in memory:
        fault = f'No node has a GPU of the kind "{kind}".' if kind else "Name the kind of GPU."
        raise SpecError({"gpu_kind": f"{fault} Choose from: {', '.join(memory)}."})
    return kind, memory[kind]


def _refuse_if_queued(instance: InstanceType) -> None:
    """A placed job has its own record of what it holds. A queued one was checked against the old size."""
    if queued := InstanceType.objects.filter(pk=instance.pk, job__state="queued").count():
        raise Conflict(
            f"{instance} cannot change size with {count_of(queued, 'job')} queued for it. "
            "Withdraw it and let the queue drain, or add a new type."
        )
