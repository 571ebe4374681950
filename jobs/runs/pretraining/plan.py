"""All that a pretraining file means on this server. Nothing is launched."""

from dataclasses import dataclass
from typing import Any

from jobs.accounts.actions import team_to_work_in
from jobs.accounts.models import User
from jobs.runs.pretraining import compute
from jobs.runs.pretraining.estimate import Estimate, estimate, warnings_of
from jobs.runs.resolution import resolve
from jobs.secrets import buckets
from jobs.secrets.models import Connection, Kind
from runyard.errors import SpecError
from runyard.spec import JobSpec, documents
from runyard.spec.pretraining import translate
from training.catalog.presets import ALIASES
from training.catalog.pretrain import PretrainParams


@dataclass(frozen=True)
class Plan:
    spec: dict[str, Any]
    instance: str
    estimate: Estimate | None
    warnings: list[str]


def plan(user: User, text: str, team: str | None = None) -> Plan:
    """Raises SpecError, by the file's keys. `team` counts if the file names none."""
    file = translate(documents.load(text))
    draft, errors = ({"team": team} if team else {}) | file.spec, {}
    try:
        draft |= compute.spec_keys(user, file.compute)
    except SpecError as error:
        errors = error.errors
    try:
        spec = JobSpec.from_dict(draft)
        warnings = _connect_trackers(user, spec, file.trackers)
        resolution = resolve(user, spec)
    except SpecError as error:
        errors = error.errors | errors
    if errors:
        raise file.blamed(SpecError(errors))
    params, each = PretrainParams(**resolution.resolved["params"]), resolution.resolved["processes"]
    if params.model in ALIASES:
        warnings.append(
            f"The shape of {params.model} is unpublished. Our {ALIASES[params.model]} only approximates it."
        )
    warnings += buckets.unconnected(resolution.team, [resolution.spec])
    if expected := estimate(params, resolution.instance, spec.replicas, each):
        warnings += warnings_of(expected, resolution.instance, each)
    return Plan(resolution.spec, resolution.instance.name, expected, warnings)


def _connect_trackers(user: User, spec: JobSpec, trackers: list[str]) -> list[str]:
    """Names the team's MLflow server in `spec` if the file names none. Returns warnings."""
    warnings, variables = [], spec.env.keys() | spec.secrets.keys()
    if "mlflow" in trackers and "MLFLOW_TRACKING_URI" not in variables:
        servers = list(Connection.objects.filter(team=team_to_work_in(user, spec.team), kind=Kind.MLFLOW))
        if len(servers) == 1:
            spec.env = spec.env | {"MLFLOW_TRACKING_URI": servers[0].prefix}
        else:
            warnings.append(
                f"Nothing will be logged to MLflow: the team has {'several' if servers else 'no'} MLflow "
                "connections. Give experiment_tracker.mlflow.tracking_uri."
            )
    if "wandb" in trackers and "WANDB_API_KEY" not in variables and spec.env.get("WANDB_MODE") != "offline":
        warnings.append("Nothing will be logged to W&B without a key. Add secrets: {WANDB_API_KEY: NAME}.")
    return warnings
