"""Which instance a spec gets, at what price, and with how many processes."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings

from jobs.accounts.models import Team, User
from jobs.compute import accelerators, exposure
from jobs.compute.actions import cluster_named, usable_instance_types
from jobs.compute.models import Cluster, InstanceType
from jobs.runs import capacity, images, snapshot
from runyard.errors import SpecError
from runyard.spec import Accelerator, JobSpec
from runyard.units import count_of, format_bytes

MAX_PROCESSES_PER_CPU = 8


@dataclass(frozen=True)
class Sizing:
    instance: InstanceType
    resolved: dict[str, Any]


def size(user: User, spec: JobSpec, team: Team | None = None) -> Sizing:
    if spec.accelerator:
        return _cheapest(user, spec, spec.accelerator, team)
    return _on(_named(cluster_named(user, spec.cluster), spec.instance), spec, team)


def _on(instance: InstanceType, spec: JobSpec, team: Team | None) -> Sizing:
    """Raises SpecError if the job cannot run there. An accelerator's choice then passes the instance over."""
    images.check_runtime(instance.cluster, spec)
    exposure.check_ports(instance.cluster, spec)
    _check_could_start(instance, spec, team)
    resolved: dict[str, Any] = {"processes": _processes(spec, instance)}
    if instance.hourly_price is not None:
        price = float(instance.hourly_price)
        resolved["price"] = {"hourly_price": price, "currency": settings.RUNYARD_CURRENCY}
    return Sizing(instance, resolved)


def _check_could_start(instance: InstanceType, spec: JobSpec, team: Team | None) -> None:
    if spec.replicas > 1:
        request = capacity.request_for(instance, capacity.needs_of(spec.image, spec.replicas))
        rooms = capacity.whole_rooms(instance.cluster.nodes.serving())
        most = sum(room.copies(request) for room in rooms.values())
        if spec.replicas > most:
            fault = f"{instance.cluster} can hold {count_of(most, 'replica')} of {instance} at most."
            raise SpecError(
                {"replicas": f"{fault} Take fewer{', or a smaller instance' if instance.cpus > 1 else ''}."}
            )
    quotas = [("GPU", instance.gpus, team.gpu_quota), ("CPU", instance.cpus, team.cpu_quota)] if team else []
    for unit, each, quota in quotas:
        if quota is not None and each * spec.replicas > quota:
            fault = (
                f"The job needs {count_of(each * spec.replicas, unit)}, and the quota of {team} is {quota}."
            )
            raise SpecError({"instance": f"{fault} Take less, or ask an admin to raise it."})


def _named(cluster: Cluster, name: str | None) -> InstanceType:
    usable = {instance.name: instance for instance in usable_instance_types(cluster)}
    name = name or next(iter(usable), "cpu.1")
    if name in usable:
        return usable[name]
    choices = f"Choose from: {', '.join(usable)}." if usable else "Ask an admin to offer one."
    if not cluster.nodes.serving().exists():
        raise SpecError({"cluster": f"No node has joined {cluster}. Ask an admin to add one."})
    too_large = cluster.instance_types.filter(name=name, offered=True).first()
    if too_large is None:
        raise SpecError({"instance": f'The cluster {cluster} has no instance "{name}". {choices}'})
    needs = (
        f"{count_of(too_large.gpus, 'GPU')}, {count_of(too_large.cpus, 'CPU')} "
        f"and {format_bytes(too_large.memory_bytes)} of memory"
    )
    raise SpecError(
        {"instance": f"No node of {cluster} could ever fit {name}, which needs {needs}. {choices}"}
    )


def _cheapest(user: User, spec: JobSpec, wanted: Accelerator, team: Team | None) -> Sizing:
    sizings: dict[accelerators.Candidate, Sizing | SpecError] = {}
    for prospect in snapshot.prospects(_matching(user, spec.cluster, wanted), spec, team):
        instance = prospect.instance
        try:
            outcome: Sizing | SpecError = _on(instance, spec, team)
        except SpecError as error:
            outcome = error
        candidate = accelerators.Candidate(
            cluster=instance.cluster.name,
            instance=instance.name,
            gpus=instance.gpus,
            hourly_price=None if instance.hourly_price is None else float(instance.hourly_price),
            free=prospect.starts_at_once,
            jobs_queued=prospect.jobs_queued,
            gpu_memory_bytes=instance.gpu_memory_bytes,
            cpus=instance.cpus,
            obstacle=next(iter(outcome.errors.values()))[0] if isinstance(outcome, SpecError) else "",
        )
        sizings[candidate] = outcome
    choice = accelerators.choose(list(sizings))
    best = sizings[choice.chosen]
    if isinstance(best, SpecError):
        raise best
    return Sizing(best.instance, best.resolved | {"accelerator": _record(choice, wanted)})


def _matching(user: User, cluster_name: str | None, wanted: Accelerator) -> list[InstanceType]:
    named = cluster_named(user, cluster_name) if cluster_name else None
    clusters = Cluster.objects.visible_to(user)
    with_gpus = [each for cluster in clusters for each in usable_instance_types(cluster) if each.gpus]
    of_type = [
        each
        for each in with_gpus
        if named in (None, each.cluster) and accelerators.is_of_type(each.gpu_kind, wanted.type)
    ]
    if fitting := [each for each in of_type if each.gpus >= wanted.count]:
        return fitting
    # Instance types come smallest first, so the largest of each kind stays.
    most = {(each.gpu_kind, each.cluster): each.gpus for each in with_gpus}
    offered = ", ".join(f"{kind} (up to {gpus} in {cluster})" for (kind, cluster), gpus in most.items())
    gpus = count_of(wanted.count, "GPU") if of_type else "a GPU"
    fault = f'No instance{f" of {named}" if named else ""} has {gpus} of the type "{wanted.type}".'
    advice = f"On offer: {offered}." if offered else "No GPUs are on offer."
    raise SpecError({f"accelerator.{'count' if of_type else 'type'}": f"{fault} {advice}"})


def _record(choice: accelerators.Choice, wanted: Accelerator) -> dict[str, Any]:
    def entry(candidate: accelerators.Candidate, reason: str) -> dict[str, Any]:
        shown = ("instance", "cluster", "gpus", "hourly_price", "free")
        return {key: getattr(candidate, key) for key in shown} | {"reason": reason}

    reason = choice.reason
    if choice.chosen.gpus > wanted.count:
        reason += f" The job holds all {choice.chosen.gpus} GPUs and sees the {wanted.count} it asked for."
    passed_over = [entry(*other) for other in choice.passed_over]
    return entry(choice.chosen, reason) | {"currency": settings.RUNYARD_CURRENCY, "passed_over": passed_over}


def _processes(spec: JobSpec, instance: InstanceType) -> int:
    if not (spec.script or spec.recipe):
        return 1
    # The same spec trains the same way on whichever instance happens to be free.
    gpus = spec.accelerator.count if spec.accelerator else instance.gpus
    if spec.recipe and spec.processes and 0 < gpus < spec.processes:
        limit = f"{'the job asks for' if spec.accelerator else f'{instance} has'} {count_of(gpus, 'GPU')}"
        message = f"A recipe needs a GPU for each process, and {limit}. Lower it or take more GPUs."
        raise SpecError({"processes": message})
    most = MAX_PROCESSES_PER_CPU * max(instance.cpus, instance.gpus)
    if spec.processes and spec.processes > most:
        raise SpecError({"processes": f"{instance} can run at most {most}. Lower it or take more CPUs."})
    return spec.processes or gpus or 1
