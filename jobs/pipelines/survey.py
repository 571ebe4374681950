"""Where each step of a pipeline stands, worked out anew from its jobs and their checkpoints."""

from collections import defaultdict
from dataclasses import dataclass, field

from jobs.pipelines.models import NO_CHECKPOINT, Pipeline, Submission
from jobs.runs.models import FINAL_STATES, Checkpoint, Job, State
from runyard.spec.pipeline import Step

# Beside a job's states: what it follows has not ended; it is to be submitted now; what it follows has failed.
WAITING, DUE, SKIPPED = "waiting", "due", "skipped"
SETTLED = (*FINAL_STATES, SKIPPED)


@dataclass(frozen=True)
class Cell:
    """A step, for one checkpoint if it runs for each."""

    step: Step
    checkpoint: int | None
    state: str
    followed_job: int | None = None
    tries: list[Submission] = field(default_factory=list)

    @property
    def job(self) -> Job | None:
        return self.tries[-1].job if self.tries else None

    @property
    def job_ids(self) -> list[int]:
        return [each.job_id for each in self.tries if each.job_id]

    @property
    def group(self) -> str:
        return self.step.group if self.checkpoint is None else f"checkpoint-{self.checkpoint}"

    @property
    def can_be_retried(self) -> bool:
        return self.state in (State.FAILED, State.KILLED)

    @property
    def message(self) -> str:
        return "" if not self.can_be_retried else self.job.message if self.job else self.tries[-1].refusal


@dataclass(frozen=True)
class Survey:
    cells: list[Cell]
    outside: list[str]
    """The states of the jobs that it follows by their numbers."""

    @property
    def outcome(self) -> str:
        states = {*self.outside, *(cell.state for cell in self.cells)}
        if not states <= set(SETTLED):
            return Pipeline.State.RUNNING
        return Pipeline.State.SUCCEEDED if states == {State.SUCCEEDED} else Pipeline.State.FAILED


def survey(pipeline: Pipeline) -> Survey:
    """States are read before checkpoints, since a job that has ended has reported all of its own."""
    tries: dict[tuple[str, int | None], list[Submission]] = defaultdict(list)
    for each in pipeline.submissions.select_related("job").defer("job__spec", "job__resolved"):
        tries[each.step, None if each.checkpoint == NO_CHECKPOINT else each.checkpoint].append(each)
    numbers = [step.follows for step in pipeline.steps.values() if isinstance(step.follows, int)]
    outside = dict(Job.objects.filter(pk__in=numbers).values_list("pk", "state"))
    made: dict[str, list[Cell]] = {}
    saved: dict[str | int, dict[int, int]] = {}

    def cell(step: Step, checkpoint: int | None, before: str, followed_job: int | None) -> Cell:
        if own := tries.get((step.name, checkpoint)):
            return Cell(
                step, checkpoint, own[-1].job.state if own[-1].job else State.FAILED, followed_job, own
            )
        if pipeline.state == Pipeline.State.KILLED:
            return Cell(step, checkpoint, SKIPPED)
        state = DUE if before == State.SUCCEEDED else SKIPPED if before in SETTLED else WAITING
        return Cell(step, checkpoint, state, followed_job)

    for step in pipeline.steps.values():
        followed: list[tuple[int | None, str, list[int]]] = [(None, State.SUCCEEDED, [])]
        if isinstance(step.follows, int):
            followed = [(None, outside[step.follows], [step.follows])]
        elif step.follows:
            followed = [(each.checkpoint, each.state, each.job_ids) for each in made[step.follows]]
        if not (source := step.for_each_checkpoint_of):
            made[step.name] = [cell(step, at, state, ids[-1] if ids else None) for at, state, ids in followed]
            continue
        [(_, state, job_ids)] = followed
        if source not in saved:
            saved[source] = _checkpoints(pipeline, job_ids)
        begun = {at for name, at in tries if name == step.name and at is not None}
        made[step.name] = [
            cell(step, at, State.SUCCEEDED, saved[source].get(at, job_ids[-1]))
            for at in sorted(begun | saved[source].keys())
        ] or [cell(step, None, SKIPPED if state in SETTLED else WAITING, None)]
    return Survey([each for cells in made.values() for each in cells], list(outside.values()))


def _checkpoints(pipeline: Pipeline, job_ids: list[int]) -> dict[int, int]:
    """The newest job that has saved each step."""
    rows = Checkpoint.objects.filter(job__in=job_ids).order_by("job").values_list("job", "step")
    return {step: job for job, step in rows if [job, step] not in pipeline.passed_over}
