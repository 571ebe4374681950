"""Fit a job from another platform to what exists here, and say what does not."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from jobs.accounts.actions import team_to_work_in
from jobs.accounts.models import Team, User
from jobs.compute.actions import cluster_named, usable_instance_types
from jobs.compute.models import Cluster, InstanceType
from jobs.runs import sizing
from jobs.runs.pretraining import compute
from jobs.runs.resolution import resolve
from runyard.errors import SpecError
from runyard.spec import JobSpec
from runyard.spec.importing import Imported, translate
from runyard.spec.importing.draft import quoted
from runyard.spec.pretraining import Compute
from runyard.units import count_of

Changes = dict[str, Any]  # None removes a key


@dataclass(frozen=True)
class Import:
    spec: dict[str, Any]
    warnings: list[str]


def import_spec(user: User, text: str, team: str | None = None) -> Import:
    """Launches nothing. `team` counts unless the text names one that the user can work in."""
    team_to_work_in(user, team)
    imported = translate(text)
    warnings: list[str] = []
    changes = _place(user, imported.checkable, team, warnings)
    spec = _changed(imported.checkable.to_dict(), changes)
    changes |= _size(user, imported, JobSpec.from_dict(spec), warnings)
    warnings += _obstacles(user, _changed(spec, changes))
    return Import(_changed(imported.spec, changes), warnings + imported.warnings)


def _changed(spec: dict[str, Any], changes: Changes) -> dict[str, Any]:
    merged = spec | changes
    return {key: merged[key] for key in JobSpec.model_fields if merged.get(key) is not None}


def _place(user: User, spec: JobSpec, team: str | None, warnings: list[str]) -> Changes:
    """Another platform's team and cluster seldom exist here, and a job can do without."""
    changes: Changes = {}
    if not Team.objects.writable_by(user).filter(name=spec.team or "").exists():
        changes["team"] = team
        if spec.team:
            warnings.append(f'You work in no team "{spec.team}" here, so it was left out.')
    if spec.cluster and not Cluster.objects.visible_to(user).filter(name=spec.cluster).exists():
        changes["cluster"] = None
        warnings.append(f'There is no cluster "{spec.cluster}" here, so it was left out.')
    return changes


def _size(user: User, imported: Imported, spec: JobSpec, warnings: list[str]) -> Changes:
    if not imported.instance and not imported.gpus:
        return {}
    clusters = [cluster_named(user, spec.cluster)]
    clusters += [] if spec.cluster else Cluster.objects.visible_to(user)
    on_offer = [instance for cluster in clusters for instance in usable_instance_types(cluster)]
    gpus = imported.gpus

    def chosen(instance: InstanceType) -> Changes:
        cluster = {} if instance.cluster == clusters[0] else {"cluster": instance.cluster.name}
        return cluster | {"instance": instance.name, "accelerator": None}

    if namesake := next((each for each in on_offer if each.name == imported.instance), None):
        if not (gpus and gpus.may_regroup):
            return chosen(namesake)
    elif imported.instance:
        instead = "It asks for the same GPUs instead." if gpus else "Choose one, or it gets the smallest."
        warnings.append(f"There is no instance {quoted(imported.instance)} here. {instead}")
    if gpus is None or (gpus.type and not namesake and _fits(user, spec)):
        return {}
    if gpus.may_regroup:
        for cluster in [namesake.cluster] if namesake else clusters:
            if regrouped := _regrouped(user, cluster, gpus.count * spec.replicas, gpus.type, namesake):
                replicas = count_of(regrouped["replicas"] or 1, "replica")
                warnings.append(f"For its GPUs it gets {replicas} of {regrouped['instance']}.")
                return regrouped
    if gpus.type:
        return {}  # the check says which types are on offer
    wanted = count_of(gpus.count, "GPU")
    if fitting := [each for each in on_offer if each.gpus >= gpus.count]:
        best = min(fitting, key=lambda each: each.gpus)
        warnings.append(f"It had {wanted} of no stated type, so it gets {best.name}.")
        return chosen(best)
    warnings.append(f"No instance here has {wanted}. Choose one, or it gets the smallest.")
    return {}


def _fits(user: User, spec: JobSpec) -> bool:
    wanted = spec.model_dump(include={"cluster", "accelerator", "replicas"})
    with suppress(SpecError):
        return bool(sizing.size(user, JobSpec.from_dict({"name": "size", "command": "true"} | wanted)))
    return False


def _regrouped(user: User, cluster: Cluster, total: int, kind: str, instance: InstanceType | None) -> Changes:
    """The same total, on machines that may have more or fewer GPUs each."""
    name = instance.name if instance else None
    wanted = Compute.model_construct(cluster=cluster.name, gpus=total, gpu_type=kind, instance=name)
    with suppress(SpecError):
        return {"accelerator": None, "replicas": None} | compute.spec_keys(user, wanted)
    return {}


def _obstacles(user: User, data: dict[str, Any]) -> list[str]:
    """What a launch would be refused for."""
    try:
        resolve(user, JobSpec.from_dict(data))
    except SpecError as error:
        # These messages alone do not say what they are about.
        about = {f"secrets.{key}": f'{key} needs "{name}". ' for key, name in data.get("secrets", {}).items()}
        return [about.get(key, "") + message for key, found in error.errors.items() for message in found]
    return []
