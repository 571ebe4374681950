"""All that a pipeline file means on this server. Nothing is launched."""

from dataclasses import dataclass, field, replace
from typing import Any

from jobs.accounts.actions import team_to_work_in
from jobs.accounts.models import Team, User
from jobs.runs.models import Job
from jobs.runs.resolution import Resolution, resolve, with_versions
from runyard.errors import SpecError
from runyard.spec import JobSpec, documents
from runyard.spec.pipeline import PipelineSpec, Step, is_for_each_checkpoint, read_pipeline, under_step
from runyard.units import count_of


@dataclass(frozen=True)
class Plan:
    name: str
    team: Team
    text: str
    steps: list[Step]
    resolutions: dict[str, Resolution]
    checkpoints: int | None = None
    """How many it will follow, where that is known beforehand."""
    glue: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def jobs_for_each_checkpoint(self) -> int:
        steps = {step.name: step for step in self.steps}
        return sum(is_for_each_checkpoint(step, steps) for step in self.steps)

    @property
    def jobs(self) -> int | None:
        each = self.jobs_for_each_checkpoint
        is_known = self.checkpoints is not None or not each
        return len(self.steps) - each + each * (self.checkpoints or 0) if is_known else None

    @property
    def step_keys(self) -> dict[str, dict[str, Any]]:
        """As in a pipeline file."""
        links = ("after", "for_each_checkpoint_of", "group")
        return {
            step.name: {key: value for key in links if (value := getattr(step, key))} | step.job
            for step in self.steps
        }

    @property
    def summary(self) -> str:
        each = self.jobs_for_each_checkpoint
        once = len(self.steps) - each
        if not each:
            return f"This makes {count_of(once, 'job')}."
        if self.checkpoints is None:
            first = f"{count_of(once, 'job')}, and " if once else ""
            return f"This makes {first}{count_of(each, 'job')} for each checkpoint."
        fine_tunes = count_of(each * self.checkpoints, "fine-tune")
        tuning = f"{fine_tunes} for {count_of(self.checkpoints, 'checkpoint')}"
        return f"This makes {count_of(self.jobs or 0, 'job')}: {once} to pretrain, and {tuning}."


def plan(user: User, text: str, team: str | None = None) -> Plan:
    """Raises SpecError. `team` counts if the file names none."""
    spec = read_pipeline(documents.load(text))
    return plan_steps(user, text, replace(spec, team=spec.team or team))


def plan_steps(user: User, text: str, spec: PipelineSpec) -> Plan:
    team = team_to_work_in(user, spec.team)
    errors: dict[str, list[str]] = {}
    resolutions = {}
    for step in spec.steps:
        try:
            if isinstance(step.follows, int) and not Job.objects.filter(team=team, pk=step.follows).exists():
                key = "after" if step.after else "for_each_checkpoint_of"
                raise SpecError({key: f"The team {team} has no job {step.follows}."})
            resolutions[step.name] = resolve(user, JobSpec.from_dict(step.job | {"team": team.name}))
        except SpecError as error:
            errors |= under_step(step.name, error).errors
    if errors:
        raise SpecError(errors)
    # All its jobs get the same versions, whatever is pushed during the week that it may take.
    steps = [
        replace(step, job=with_versions(step.job, resolutions[step.name].resolved)) for step in spec.steps
    ]
    return Plan(spec.name, team, text, steps, resolutions)
