"""Where a GLUE file's jobs run. As with Composer's script: pretraining on a machine's GPUs, a task on one."""

from dataclasses import dataclass
from typing import Any

from jobs.accounts.models import User
from jobs.compute.actions import cluster_named, usable_instance_types
from jobs.compute.models import InstanceType
from jobs.pipelines.glue.keys import Keys
from jobs.runs.pretraining.compute import spec_keys
from runyard.errors import SpecError
from runyard.spec.pretraining import Compute
from runyard.spec.validation import validate


@dataclass(frozen=True)
class Place:
    keys: dict[str, Any]
    """Of the job spec."""
    instance: InstanceType | None
    source: str
    """The file's key, to blame."""

    @property
    def processes(self) -> int:
        each = self.keys.get("processes") or (self.instance and self.instance.gpus) or 1
        return each * self.keys.get("replicas", 1)


def for_pretraining(user: User, keys: Keys) -> Place:
    given, offered = _given(user, keys)
    if "instance" not in given and (with_gpus := [each for each in offered if each.gpus]):
        given["instance"] = max(with_gpus, key=lambda each: each.gpus).name
    return _place(given, offered, keys)


def for_fine_tuning(user: User, keys: Keys, pretraining: Place | None) -> Place:
    like = pretraining.instance if pretraining else None
    given, offered = _given(user, keys, like.cluster.name if like else None)
    fitting = [each for each in offered if each.gpus and (like is None or each.gpu_kind == like.gpu_kind)]
    if "instance" not in given and fitting:
        given["instance"] = min(fitting, key=lambda each: each.gpus).name
    return _place(given, offered, keys)


def _given(user: User, keys: Keys, cluster: str | None = None) -> tuple[dict[str, Any], list[InstanceType]]:
    try:
        compute = validate(Compute, keys.raw("compute") or {}, prefix=("compute",))
        compute.cluster = compute.cluster or cluster
        offered = usable_instance_types(cluster_named(user, compute.cluster))
        return spec_keys(user, compute), [each for each in offered if compute.gpus != 0 or not each.gpus]
    except SpecError as error:
        paths = {key: "compute.cluster" if key == "cluster" else key for key in error.errors}
        raise SpecError({keys.at(paths[key]): texts for key, texts in error.errors.items()}) from None


def _place(given: dict[str, Any], offered: list[InstanceType], keys: Keys) -> Place:
    instance = next((each for each in offered if given.get("instance") in (None, each.name)), None)
    return Place(given, instance, keys.at("compute"))
