"""Turns a cell of a pipeline into an ordinary job."""

import json
from contextlib import suppress
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobs.accounts.permissions import check_still_member
from jobs.pipelines.models import NO_CHECKPOINT, Pipeline, Submission
from jobs.pipelines.survey import Cell
from jobs.runs import actions
from jobs.runs.models import Job
from runyard.errors import RunyardError
from runyard.spec import JobSpec

RESUME_MOUNT = "/input-resume"
_MAX_MANIFEST_BYTES = 1 << 24


class Overtaken(Exception):
    """Another process has submitted the same try, or the pipeline was killed meanwhile."""


def submit(pipeline: Pipeline, cell: Cell) -> None:
    """As the pipeline's owner. Raises what refuses the job, or Overtaken."""
    check_still_member(pipeline.owner, pipeline.team)
    spec = JobSpec.from_dict(_spec(pipeline, cell))
    actions.submit(pipeline.owner, spec, then=lambda job: _record(pipeline, cell, job=job))


def submit_or_note_refusal(pipeline: Pipeline, cell: Cell) -> None:
    with suppress(Overtaken):
        try:
            submit(pipeline, cell)
        except (RunyardError, PermissionDenied) as error:
            _record(pipeline, cell, refusal=str(error))


def is_interruption(job_id: int, step: int) -> bool:
    """A recipe saves when it is stopped, but a preemption should not add to a pipeline's jobs."""
    job = Job.objects.get(pk=job_id)
    try:
        with job.results.open(f"{job.checkpoint(step).path}/checkpoint.json") as file:
            params = json.loads(file.read(_MAX_MANIFEST_BYTES))["progress"]["params"]
        every = params["checkpoint_every"]
        return step != params["max_steps"] and (not every or step % every != 0)
    except (RunyardError, OSError, ValueError, LookupError, TypeError, RecursionError):
        return False


@transaction.atomic
def _record(pipeline: Pipeline, cell: Cell, **outcome: Any) -> None:
    current = Pipeline.objects.select_for_update().only("state").get(pk=pipeline.pk)
    checkpoint = NO_CHECKPOINT if cell.checkpoint is None else cell.checkpoint
    key = {
        "pipeline": pipeline,
        "step": cell.step.name,
        "checkpoint": checkpoint,
        "number": len(cell.tries) + 1,
    }
    if current.state == Pipeline.State.KILLED or Submission.objects.filter(**key).exists():
        raise Overtaken
    Submission.objects.create(**key, **outcome)
    Pipeline.objects.filter(pk=pipeline.pk).update(state=Pipeline.State.RUNNING, ended_at=None)


def _spec(pipeline: Pipeline, cell: Cell) -> dict[str, Any]:
    spec: dict[str, Any] = cell.step.spec(cell.followed_job, cell.checkpoint) | {"team": pipeline.team.name}
    if cell.group and any(
        name.startswith("WANDB_") for name in (*spec.get("env", ()), *spec.get("secrets", ()))
    ):
        spec["env"] = {"WANDB_RUN_GROUP": f"{pipeline.name} {cell.group}"[-128:]} | spec.get("env", {})
    is_followed = any(step.for_each_checkpoint_of == cell.step.name for step in pipeline.steps.values())
    if is_followed and "recipe" in spec and (earlier := _with_a_checkpoint(cell.job_ids)):
        # Its checkpoints so far have been used, so the rest must be of the same run.
        spec["inputs"] = [
            *spec.get("inputs", []),
            {"job": earlier, "checkpoint": "latest", "mount": RESUME_MOUNT},
        ]
        spec["params"] = spec.get("params", {}) | {"resume_from": RESUME_MOUNT}
    return spec


def _with_a_checkpoint(job_ids: list[int]) -> int | None:
    for job in Job.objects.filter(pk__in=job_ids):
        with suppress(RunyardError):
            return job.checkpoint().job_id
    return None
