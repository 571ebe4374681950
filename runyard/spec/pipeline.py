"""A pipeline file: named job specs, each of which may wait for another job or for its checkpoints."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from runyard.errors import SpecError, suggest
from runyard.spec import fields
from runyard.spec.model import JobSpec
from runyard.spec.validation import Section, validate

CHECKPOINT_MOUNT = "/input-checkpoint"
MAX_STEPS = 1000
_LINKS = ("after", "for_each_checkpoint_of")


@dataclass(frozen=True)
class Step:
    name: str
    job: dict[str, Any]
    after: str | int | None = None
    """An earlier step's name, or a job's number. So is the next."""
    for_each_checkpoint_of: str | int | None = None
    group: str = ""

    @property
    def follows(self) -> str | int | None:
        return self.after or self.for_each_checkpoint_of

    def spec(self, followed_job: int | None = None, checkpoint: int | None = None) -> dict[str, Any]:
        """With what it follows mounted first, so that RUNYARD_INPUT names that."""
        spec = dict(self.job)
        if followed_job:
            folder = f"job-{self.after}" if isinstance(self.after, int) else self.after
            mount = {"mount": f"/input/{folder}"} if self.after else {"checkpoint": checkpoint}
            spec["inputs"] = [{"job": followed_job, **mount}, *spec.get("inputs", [])]
        if checkpoint is not None:
            spec["name"] = f"{spec['name'][:180]}-{checkpoint}"
            spec["env"] = {"CHECKPOINT_STEP": str(checkpoint)} | spec.get("env", {})
        return spec


@dataclass(frozen=True)
class PipelineSpec:
    name: str
    team: str | None
    steps: list[Step]


class _File(Section):
    name: fields.Title
    team: fields.Name | None = None
    steps: dict[str, dict[str, Any]] = Field(min_length=1, max_length=MAX_STEPS)


class _Own(Section):
    after: fields.Line | None = None
    for_each_checkpoint_of: fields.Line | None = None
    group: fields.Title | None = None


def read_pipeline(document: Any) -> PipelineSpec:
    """Raises SpecError."""
    file = validate(_File, document)
    steps: dict[str, Step] = {}
    errors: dict[str, list[str]] = {}
    for name, keys in file.steps.items():
        try:
            steps[name] = _step(name, keys, file.name, steps)
        except SpecError as error:
            errors |= under_step(name, error).errors
            steps[name] = Step(name, {})
    if errors:
        raise SpecError(errors)
    return PipelineSpec(file.name, file.team, list(steps.values()))


def under_step(name: str, error: SpecError) -> SpecError:
    return SpecError(
        {f"steps.{name}.{key}".removesuffix(".spec"): texts for key, texts in error.errors.items()}
    )


def is_for_each_checkpoint(step: Step, steps: dict[str, Step]) -> bool:
    """Also if it comes after a step that is."""
    while isinstance(step.after, str):
        step = steps[step.after]
    return step.for_each_checkpoint_of is not None


def _step(name: str, keys: dict[str, Any], pipeline: str, earlier: dict[str, Step]) -> Step:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9._-]{0,99}", name):
        raise SpecError({"spec": "Name a step with letters, digits, dots and dashes, a letter first."})
    own = validate(_Own, {key: value for key, value in keys.items() if key in _Own.model_fields})
    links = {key: _link(key, text, earlier) for key in _LINKS if (text := getattr(own, key))}
    if len(links) > 1:
        raise SpecError({"after": "Give after or for_each_checkpoint_of, not both."})
    for key in keys.keys() & {"team", "sweep"}:
        raise SpecError(
            {key: "Give it once, at the top." if key == "team" else "A step is one job, not a sweep."}
        )
    given = {key: value for key, value in keys.items() if key not in _Own.model_fields}
    job = JobSpec.from_dict({"name": f"{pipeline[:99]}-{name}"} | given).to_dict()
    step = Step(name, job, group=own.group or "", **links)
    try:
        JobSpec.from_dict(step.spec(1 if step.follows else None, 1 if step.for_each_checkpoint_of else None))
    except SpecError as error:
        raise SpecError({next(iter(links), "spec"): next(iter(error.errors.values()))}) from None
    return step


def _link(key: str, text: str, earlier: dict[str, Step]) -> str | int:
    if re.fullmatch("[1-9][0-9]{0,14}", text):
        return int(text)
    if text not in earlier:
        raise SpecError(
            {key: f"Name a step above this one, or give a job's number. {suggest(text, earlier)}"}
        )
    if key != "after" and is_for_each_checkpoint(earlier[text], earlier):
        raise SpecError({key: f"{text} runs for each checkpoint itself, so only `after` can follow it."})
    return text
