from dataclasses import asdict, replace

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from jobs.accounts import audit
from jobs.accounts.models import User
from jobs.pipelines import advancing, submitting
from jobs.pipelines.models import Pipeline
from jobs.pipelines.plan import Plan
from jobs.pipelines.survey import survey
from jobs.runs import actions as jobs
from jobs.runs import code
from jobs.runs.models import Checkpoint, Job, State
from runyard.errors import Conflict, SpecError, suggest
from runyard.spec.pipeline import Step

# The request does not wait for more. A worker submits the rest.
_SUBMITTED_AT_LAUNCH = 10


def start(user: User, plan: Plan) -> Pipeline:
    """`plan` must have been made for this user."""
    steps = _with_commits(plan)
    with transaction.atomic():
        pipeline = Pipeline.objects.create(
            owner=user,
            team=plan.team,
            name=plan.name,
            text=plan.text,
            planned_steps=[asdict(step) for step in steps],
            glue=plan.glue,
            warnings=plan.warnings,
            passed_over=_gone_checkpoints(steps),
        )
        audit.record(user, "pipeline.launch", pipeline, pipeline.team)
    advancing.advance(pipeline, most=_SUBMITTED_AT_LAUNCH)
    pipeline.refresh_from_db()
    return pipeline


@transaction.atomic
def kill(user: User, pipeline: Pipeline) -> None:
    """With its jobs, but not those that it follows by their numbers. Harmless to repeat."""
    _require_manager(user, pipeline, "kill it")
    running = Pipeline.objects.running().filter(pk=pipeline.pk)
    if running.update(state=Pipeline.State.KILLED, ended_at=timezone.now()):
        audit.record(user, "pipeline.kill", pipeline, pipeline.team)
        advancing.announce()
    for job in Job.objects.filter(submission__pipeline=pipeline, ended_at=None):
        jobs.kill(user, job)
    pipeline.refresh_from_db()


def retry(user: User, pipeline: Pipeline, step: str, checkpoint: int | None = None) -> None:
    """A new job for one step that failed or was killed. What was skipped for want of it follows."""
    _require_manager(user, pipeline, "retry its steps")
    if step not in pipeline.steps:
        raise SpecError({"step": f'The pipeline has no step "{step}". {suggest(step, pipeline.steps)}'})
    if pipeline.state == Pipeline.State.KILLED:
        raise Conflict(f"Pipeline {pipeline.pk} was killed. Launch its file again.")
    own = [cell for cell in survey(pipeline).cells if cell.step.name == step]
    if not (chosen := [cell for cell in own if checkpoint in (None, cell.checkpoint)]):
        raise SpecError({"checkpoint": f"{step} has not run for a checkpoint of step {checkpoint}."})
    if not (failed := [cell for cell in chosen if cell.can_be_retried]):
        states = " or ".join(sorted({cell.state for cell in chosen}))
        raise Conflict(f"Only what failed or was killed can be retried, and the state of {step} is {states}.")
    for cell in failed:
        try:
            submitting.submit(pipeline, cell)
        except submitting.Overtaken:
            continue
        except SpecError as error:
            raise Conflict(f"{step} cannot be retried. {error}") from None
        audit.record(user, "pipeline.retry", pipeline, pipeline.team, f"{step} {cell.group}".strip())
    pipeline.refresh_from_db()


def refuse_deletion(job_id: int, **_: object) -> None:
    for pipeline in Pipeline.objects.running().filter(team__in=Job.objects.filter(pk=job_id).values("team")):
        for cell in survey(pipeline).cells:
            if cell.followed_job == job_id and cell.state != State.SUCCEEDED:
                raise Conflict(
                    f"Pipeline {pipeline.pk} needs the results of job {job_id} for {cell.step.name}. "
                    "Wait for it, or kill it."
                )


def _gone_checkpoints(steps: list[Step]) -> list[list[int]]:
    followed = [step.follows for step in steps if step.for_each_checkpoint_of and type(step.follows) is int]
    saved = Checkpoint.objects.filter(job__in=followed).select_related("job")
    kept = {(each.job_id, each.step) for each in saved if each.is_in_results}
    return [[each.job_id, each.step] for each in saved if (each.job_id, each.step) not in kept]


def _with_commits(plan: Plan) -> list[Step]:
    """A branch may move on before the later steps are submitted."""
    commits: dict[tuple[str, str | None], str | None] = {}
    steps = []
    for step in plan.steps:
        source = step.job.get("code") or {}
        if source.get("repository"):
            if (key := (source["repository"], source.get("revision"))) not in commits:
                resolved = plan.resolutions[step.name].resolved
                if fault := code.pin(plan.team, resolved):
                    raise SpecError({f"steps.{step.name}.code": fault})
                commits[key] = resolved["code"].get("commit") or source.get("revision")
            step = replace(step, job=step.job | {"code": source | {"revision": commits[key]}})
        steps.append(step)
    return steps


def _require_manager(user: User, pipeline: Pipeline, deed: str) -> None:
    if not pipeline.is_managed_by(user):
        raise PermissionDenied(f"Only the pipeline's owner or a team admin can {deed}.")
