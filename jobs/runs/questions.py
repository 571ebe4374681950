"""Ask a model that was fine-tuned on SQuAD. The answer comes from a job, since weights are users' files."""

import re
from typing import Any

from jobs.accounts.models import User
from jobs.registry.models import ModelVersion
from jobs.runs import actions
from jobs.runs.models import Job, State
from jobs.runs.resolution import with_versions
from runyard.errors import Conflict, RunyardError, SpecError
from runyard.spec import JobSpec

_MODEL_MOUNT = "/input/model"
_READING = ("max_length", "stride", "max_question_length", "max_answer_length")
_ENVIRONMENT = ("image", "code")
_MAX_CONFIG_BYTES = 1 << 16

# The keys of a spec, and the recipe's parameters, that lead to a model.
_Way = tuple[dict[str, Any], dict[str, Any]]


def job_can_answer(job: Job) -> bool:
    if job.spec.get("recipe") != "squad" or job.state != State.SUCCEEDED:
        return False
    return _only_evaluated(job) or (job.resolved["params"]["save_model"] and not job.results_deleted_at)


def version_may_answer(version: ModelVersion) -> bool:
    """A bare weights file does not say what it is, so the model's own description counts too."""
    if re.search(r"bert|squad|question|\bqa\b", f"{version.model.name} {version.model.application}", re.I):
        return True
    for path in ("config.json", "model/config.json"):
        try:
            with version.volume.open(path) as file:
                return b"ForQuestionAnswering" in file.read(_MAX_CONFIG_BYTES)
        except (OSError, RunyardError):
            continue
    return False


def ask_job(user: User, job: Job, question: str, context: str) -> Job:
    if not job_can_answer(job):
        raise Conflict(f"Job {job.pk} has no model to ask. That takes a squad job that has succeeded.")
    spec, params = _model_as_found_by(job) if _only_evaluated(job) else _model_saved_by(job)
    spec |= {key: job.spec[key] for key in _ENVIRONMENT if key in job.spec}
    params |= {name: job.resolved["params"][name] for name in _READING}
    spec |= {"name": f"ask-{job.pk}", "team": job.team.name, "cluster": job.cluster.name}
    return _submit(user, spec, params, question, context)


def ask_version(user: User, version: ModelVersion, question: str, context: str) -> Job:
    spec = {"name": f"ask-{version.model.name}", "team": version.model.team.name}
    inputs = [{"model": str(version), "mount": _MODEL_MOUNT}]
    return _submit(user, {**spec, "inputs": inputs}, {"model": _MODEL_MOUNT}, question, context)


def _only_evaluated(job: Job) -> bool:
    return job.resolved["params"]["max_steps"] == 0 or bool(job.resolved["params"]["question"])


def _model_saved_by(job: Job) -> _Way:
    return {"inputs": [{"job": job.pk, "path": "model", "mount": _MODEL_MOUNT}]}, {"model": _MODEL_MOUNT}


def _model_as_found_by(job: Job) -> _Way:
    """With the same versions and checkpoints, whatever has been added since."""
    pinned, own = with_versions(job.spec, job.resolved), job.resolved["params"]
    spec = {key: value for key, value in pinned.items() if key in ("datasets", "workspaces", "env")}
    spec["inputs"] = [
        mount | ({"checkpoint": pins["step"]} if mount.get("checkpoint") else {})
        for mount, pins in zip(pinned.get("inputs", []), job.resolved["inputs"], strict=True)
    ]
    return spec, {name: own[name] for name in ("model", "tokenizer", "config", "resume_from") if own[name]}


def _submit(user: User, spec: dict[str, Any], params: dict[str, Any], question: str, context: str) -> Job:
    params = params | {"question": question, "context": context}
    try:
        return actions.submit(user, JobSpec.from_dict(spec | {"recipe": "squad", "params": params}))
    except SpecError as error:
        raise SpecError({key.removeprefix("params."): texts for key, texts in error.errors.items()}) from None
