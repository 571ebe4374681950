"""What a server admin does to clusters of Slurm and Kubernetes."""

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import ProtectedError

from jobs import hints, home
from jobs.accounts import audit
from jobs.accounts.actions import check_name
from jobs.accounts.models import User
from jobs.accounts.permissions import require_admin
from jobs.compute import gpu_names
from jobs.compute.hardware import instance_sizes
from jobs.compute.models import Cluster, InstanceType, Node
from jobs.executors.engines.engine import Check, Engine, Machine
from jobs.executors.engines.executor import EngineExecutor
from jobs.executors.engines.opening import open_engine
from jobs.executors.engines.settings import OPTIONS, SETTINGS
from runyard.errors import Conflict, SpecError
from runyard.spec.validation import Section, validate
from runyard.units import count_of
from training.supervisor.launch import POD
from training.supervisor.networking import UNDER_PYXIS, Networking

# With another value, the jobs that are there would seem to have vanished.
_WHERE_JOBS_ARE = ("namespace", "context", "claim")


def executor_for(cluster: Cluster) -> EngineExecutor:
    """The same one for as long as the settings are."""
    return _executor(cluster.executor, json.dumps(cluster.settings), cluster.tag, home.current().root)


@transaction.atomic
def add(user: User, name: str, executor: str, settings: Mapping[str, Any]) -> Cluster:
    require_admin(user)
    check_name("name", name)
    if Cluster.objects.filter(name=name).exists():
        raise SpecError({"name": f"There is a cluster {name} already."})
    settings = _checked(executor, settings)
    cluster = Cluster.objects.create(
        name=name, executor=executor, settings=settings, tag=secrets.token_hex(3)
    )
    cluster.nodes.create(
        name=name, cpus=1, memory_bytes=0, built_in=False, is_gateway=True, **_abilities(cluster)
    )
    audit.record(user, "cluster.add", cluster, detail=cluster.engine)
    return cluster


@transaction.atomic
def configure(user: User, cluster: Cluster, changes: Mapping[str, Any]) -> None:
    """None gives a setting its default again."""
    _require_engine(user, cluster)
    cluster.refresh_from_db()
    before, after = cluster.settings, _checked(cluster.executor, {**cluster.settings, **changes})
    changed = sorted(key for key in {*before, *after} if before.get(key) != after.get(key))
    in_use = cluster.nodes.filter(replica__isnull=False, replica__released_at=None).exists()
    if in_use and (fixed := [key for key in changed if key in _WHERE_JOBS_ARE]):
        raise SpecError(
            {f"settings.{key}": f"This cannot change while jobs are on {cluster}." for key in fixed}
        )
    if changed:
        cluster.settings = after
        cluster.save(update_fields=["settings"])
        cluster.nodes.update(**_abilities(cluster))
        audit.record(user, "cluster.update", cluster, detail=", ".join(changed))


@transaction.atomic
def set_drained(user: User, cluster: Cluster, drained: bool) -> None:
    """The engine keeps the jobs that it has, and is given no more."""
    _require_engine(user, cluster)
    if cluster.nodes.exclude(drained=drained).update(drained=drained):
        audit.record(user, "cluster.update", cluster, detail="drained" if drained else "undrained")
        hints.send_task(hints.SCHEDULE)


@transaction.atomic
def delete(user: User, cluster: Cluster) -> None:
    _require_engine(user, cluster)
    try:
        cluster.instance_types.all().delete()
    except ProtectedError as error:
        jobs = count_of(len(error.protected_objects), "job")
        raise Conflict(f"{cluster} is on record for {jobs}. Withdraw its instance types instead.") from None
    audit.record(user, "cluster.delete", cluster)
    cluster.nodes.all().delete()
    cluster.delete()


def test(user: User, cluster: Cluster) -> list[Check]:
    _require_engine(user, cluster)
    return _engine(cluster.executor, cluster.settings, cluster.tag).check()


def test_settings(user: User, executor: str, settings: Mapping[str, Any]) -> list[Check]:
    """Of a cluster that has not been added."""
    require_admin(user)
    return _engine(executor, _checked(executor, settings), "test").check()


def import_instances(user: User, cluster: Cluster, partition: str = "") -> list[InstanceType]:
    """Returns the new ones. Where nodes would give a name different sizes, the smallest fits on all."""
    _require_engine(user, cluster)
    machines = _engine(cluster.executor, cluster.settings, cluster.tag).machines()
    if not (machines := [each for each in machines if partition in ("", each.options.get("partition"))]):
        raise Conflict(f"{cluster.engine} lists no node that takes jobs{partition and f' in {partition}'}.")
    sizes: dict[str, dict[str, Any]] = {}
    for machine in machines:
        for name, size in instance_sizes(_as_node(machine)):
            name = re.sub(r"[^\w.-]", "-", f"{machine.group}.{name}", flags=re.ASCII).lstrip("._-")
            options = machine.gpu_options if "gpus" in size else machine.options
            smallest = {key: min(value, sizes.get(name, size)[key]) for key, value in size.items()}
            sizes[name] = smallest | {"options": options}
    with transaction.atomic():
        made = [
            cluster.instance_types.get_or_create(name=name, defaults=size) for name, size in sizes.items()
        ]
        new = [instance for instance, is_new in made if is_new]
        audit.record(user, "instance.import", cluster, detail=count_of(len(new), "type"))
    return new


def checked_options(cluster: Cluster, options: Mapping[str, Any]) -> dict[str, Any]:
    if not cluster.engine:
        if options:
            raise SpecError({"options": f"Only Slurm and Kubernetes take options, and {cluster} is neither."})
        return {}
    return _storable(OPTIONS[cluster.executor], options, "options")


def _checked(executor: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    return _storable(SETTINGS[executor], settings, "settings")


def _storable(model: type[Section], given: Mapping[str, Any], field: str) -> dict[str, Any]:
    """PostgreSQL's JSON holds neither NUL nor half a character."""
    checked = validate(model, dict(given), (field,)).model_dump(exclude_defaults=True)
    for key, value in checked.items():
        if any(re.search("[\0\ud800-\udfff]", text) for text in _texts_in(value)):
            raise SpecError({f"{field}.{key}": "Remove the NUL or invalid Unicode character."})
    return checked


def _texts_in(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return [text for each in value for text in _texts_in(each)] if isinstance(value, list) else [str(value)]


def _abilities(cluster: Cluster) -> dict[str, Any]:
    """What its nodes are taken to have. A Slurm task finds out, and says so if its node has less."""
    network = asdict(Networking(True, cluster.executor, ""))
    runtime = cluster.settings.get("images", "apptainer") if cluster.executor == "slurm" else POD
    containers = network | {"runtime": runtime, "engine": "", "rootless": True, "limits": ["cpu", "memory"]}
    if runtime == "pyxis":
        containers |= asdict(UNDER_PYXIS)
    isolation = cluster.settings.get("isolation", "")
    return {
        "isolation": isolation,
        "isolation_advice": "An admin has switched it off." if isolation == "none" else "",
        "networking": {} if isolation == "none" else network,
        "containers": {} if runtime == "none" else containers,
    }


def _as_node(machine: Machine) -> Node:
    kind = gpu_names.model_of(machine.gpu_name) or "gpu"
    if machine.gpu_memory_bytes or gpu_names.stated_gigabytes(machine.gpu_name):
        kind = gpu_names.gpu_kind(machine.gpu_name, machine.gpu_memory_bytes)
    memory = machine.gpu_memory_bytes or (gpu_names.stated_gigabytes(kind) or 0) << 30
    gpus = [{"kind": kind, "memory_bytes": memory}] * machine.gpus
    return Node(cpus=machine.cpus, memory_bytes=machine.memory_bytes, gpus=gpus)


def _require_engine(user: User, cluster: Cluster) -> None:
    require_admin(user)
    if not cluster.engine:
        raise Conflict(f"{cluster} is a cluster of Runyard's own nodes, not of Slurm or Kubernetes.")


def _engine(executor: str, settings: Mapping[str, Any], tag: str) -> Engine:
    return open_engine(executor, settings, tag, home.current().root)


@lru_cache(maxsize=100)
def _executor(executor: str, settings: str, tag: str, root: Path) -> EngineExecutor:
    return EngineExecutor(open_engine(executor, json.loads(settings), tag, root))
