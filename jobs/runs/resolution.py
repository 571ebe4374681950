"""Check a spec against what exists, and pin what its names and defaults mean right now."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from jobs.accounts.actions import team_to_work_in
from jobs.accounts.models import Team, User
from jobs.compute.models import InstanceType
from jobs.runs import code, mounts, notices, sizing
from jobs.runs.pretraining import checks as pretraining_checks
from jobs.secrets import injection
from runyard.errors import SpecError, suggest
from runyard.spec import JobSpec
from runyard.spec.fields import is_within, overlap
from runyard.spec.sweep import trial_spec
from runyard.spec.validation import validate
from training.catalog import RECIPES
from training.catalog.masked_lm import MaskedLMParams
from training.catalog.pretrain import PretrainParams
from training.supervisor.isolation import reserved_paths

_PINS: dict[str, Callable[[User, Team, Any], mounts.Pinned]] = {
    "datasets": mounts.pin_dataset,
    "workspaces": mounts.pin_workspace,
    "inputs": mounts.pin_input,
}


@dataclass(frozen=True)
class Resolution:
    team: Team
    instance: InstanceType
    spec: dict[str, Any]
    resolved: dict[str, Any]


def resolve(user: User, spec: JobSpec) -> Resolution:
    """Raises one SpecError that lists every fault. A sweep is judged by its first job."""
    if spec.sweep:
        first = resolve_trial(user, spec, spec.sweep.trials()[0])[1]
        return replace(first, spec=spec.to_dict())
    team = team_to_work_in(user, spec.team)
    errors: dict[str, list[str]] = {}
    submitted = spec.to_dict()
    resolved: dict[str, Any] = {}

    @contextmanager
    def collecting() -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            errors.update(error.errors)

    with collecting():
        size = sizing.size(user, spec, team)
        instance = size.instance
        resolved |= size.resolved
    for key, pin in _PINS.items():
        resolved[key] = []
        for index, mount in enumerate(getattr(spec, key)):
            try:
                resolved[key].append(pin(user, team, mount))
            except mounts.Unmountable as error:
                errors[f"{key}.{index}.{error.key}"] = [str(error)]
    with collecting():
        resolved["secrets"] = injection.pin_secrets(user, team, spec)
    resolved["connections"] = injection.pin_connections(team, spec)
    if spec.notify:
        with collecting():
            resolved["notify"] = notices.pin(user, team, spec.notify)
    if spec.code and spec.code.has_files:
        with collecting():
            resolved["code"] = code.check(team, spec.code)
    with collecting():
        _check_mount_points(spec)
    if spec.recipe:
        with collecting():
            resolved["params"] = _params(spec.recipe, spec)
            if spec.params:  # the recipe knows that "0.10" is a number and 7 a name
                submitted["params"] = {name: resolved["params"][name] for name in spec.params}
    if errors:
        raise SpecError(errors)
    return Resolution(team, instance, submitted, resolved)


def resolve_trial(user: User, spec: JobSpec, values: dict[str, Any]) -> tuple[JobSpec, Resolution]:
    """The job of a sweep that gets these values."""
    try:
        own = JobSpec.from_dict(trial_spec(spec.to_dict(), values))
        return own, resolve(user, own)
    except SpecError as error:
        swept = {
            f"{key}.{name}": f"sweep.values.{name}" for key in ("params", "env", "secrets") for name in values
        }
        raise SpecError({swept.get(key, key): found for key, found in error.errors.items()}) from None


def with_fresh_choice(user: User, spec: JobSpec, resolution: Resolution) -> Resolution:
    """For the transaction that queues the job, so that jobs submitted together count each other."""
    if not spec.accelerator:
        return resolution
    size = sizing.size(user, spec, resolution.team)
    kept = {key: value for key, value in resolution.resolved.items() if key != "price"}
    return replace(resolution, instance=size.instance, resolved=kept | size.resolved)


def _check_mount_points(spec: JobSpec) -> None:
    errors = {
        field: f"{path} overlaps {reserved}, which every job needs. Choose another, such as /mnt{path}."
        for field, path in spec.mount_points()
        for reserved in reserved_paths()
        if overlap(path, reserved)
    }
    if errors:
        raise SpecError(errors)


def _params(recipe: str, spec: JobSpec) -> dict[str, Any]:
    """Every parameter, so that the job keeps its meaning if a later version changes a default."""
    if recipe not in RECIPES:
        raise SpecError({"recipe": f'There is no recipe "{recipe}". {suggest(recipe, RECIPES)}'})
    model = RECIPES[recipe].params
    checked = validate(model, spec.params, prefix=("params",))
    if isinstance(checked, PretrainParams | MaskedLMParams):
        pretraining_checks.check(checked, spec)
    params = checked.model_dump()
    if huge := [name for name, value in params.items() if isinstance(value, int) and abs(value) >= 2**63]:
        raise SpecError({f"params.{name}": "This number is too large." for name in huge})
    only_evaluates = (params["max_steps"] == 0 and params["eval_data"]) or params.get("question")
    if spec.datasets and not str(spec.params.get("train_data") or "").strip() and not only_evaluates:
        params["train_data"] = _training_mount(spec, [params[name] for name in model.path_fields()])
    return params


def _training_mount(spec: JobSpec, paths: list[str | None]) -> str:
    """The one dataset that no other parameter points into. A guess could train on the test set."""
    targets = [mount.target for mount in spec.datasets]
    named = [posixpath.normpath(path) for path in paths if path]
    unused = [mount for mount in targets if not any(is_within(path, mount) for path in named)]
    if len(unused) != 1:
        places = " or ".join(unused or targets)
        raise SpecError({"params.train_data": f"Say what to train on, such as {places} or a file in it."})
    return unused[0]


def with_versions(spec: dict[str, Any], resolved: dict[str, Any]) -> dict[str, Any]:
    """The spec, naming the versions of datasets and models that it was resolved to."""
    pinned = dict(spec)
    for key, naming in [("datasets", "name"), ("inputs", "model")]:
        if key in spec:
            pinned[key] = [
                mount | {naming: f"{pins[naming]}:{pins['version']}"} if "version" in pins else mount
                for mount, pins in zip(spec[key], resolved[key], strict=True)
            ]
    return pinned
