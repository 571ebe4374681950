"""JobSpec: the one description of a job that form, template, YAML, CLI and client all yield."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from runyard.spec import documents, fields, sources
from runyard.spec.sweep import Sweep
from runyard.spec.validation import FieldErrors, Location, Section, validate

DEFAULT_RESULTS = "/results"
CODE_MOUNT = "/code"
MAX_ITEMS = 100  # in a list of mounts, outputs, ports or labels
RUN_KEYS = ("command", "script", "recipe")

PRIORITIES = ("low", "normal", "high")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class DatasetMount(_Strict):
    name: fields.VersionedName
    mount: fields.MountPoint | None = None

    @property
    def dataset(self) -> str:
        return fields.split_version(self.name)[0]

    @property
    def version(self) -> int | None:
        return fields.split_version(self.name)[1]

    @property
    def target(self) -> str:
        return self.mount or f"/input/{self.dataset}"


class WorkspaceMount(_Strict):
    name: fields.WorkspaceName
    mount: fields.MountPoint | None = None
    mode: Literal["rw", "ro"] = "rw"

    @property
    def target(self) -> str:
        return self.mount or f"/workspace/{self.name.rpartition('/')[2]}"


class InputMount(_Strict):
    """An earlier job's results, one checkpoint or path of them, or a model version. Always read-only."""

    job: fields.JobId | None = None
    checkpoint: fields.CheckpointStep | None = None
    path: fields.ResultPath | None = None
    model: fields.VersionedName | None = None
    mount: fields.MountPoint | None = None

    @property
    def target(self) -> str:
        if self.mount:
            return self.mount
        if self.model:
            return f"/input/{fields.split_version(self.model)[0]}"
        return f"/input/job-{self.job}" if self.checkpoint is None else "/input-checkpoint"

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.job is None) == (self.model is None):
            raise ValueError("Give either a job or a model.")
        parts = [part for part in (self.checkpoint, self.path) if part is not None]
        if parts and self.model:
            raise ValueError("A checkpoint or path goes with a job. A model is mounted whole.")
        if len(parts) > 1:
            raise ValueError("Give a checkpoint or a path, not both.")
        return self


class Accelerator(_Strict):
    type: fields.AcceleratorType
    count: fields.Count = 1


class Code(_Strict):
    """A git repository or an uploaded folder, and the packages that it needs."""

    repository: sources.Repository | None = None
    revision: sources.Revision | None = None
    upload: fields.Digest | None = None
    requirements: sources.FilePath | None = None

    @property
    def has_files(self) -> bool:
        return bool(self.repository or self.upload)

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.repository and self.upload:
            raise ValueError("Give a repository or an upload, not both.")
        if self.revision and not self.repository:
            raise ValueError("A revision goes with a repository.")
        if not self.has_files and not (self.requirements or "").startswith("/"):
            raise ValueError(
                "Give a repository or --code, or the full path of a requirements file in a mount."
            )
        return self


class Metrics(_Strict):
    """Where else curves and traces come from, and which of the usual sources to leave out."""

    folders: list[fields.Line] = Field(default=[], max_length=20)
    patterns: list[fields.Pattern] = Field(default=[], max_length=20)
    ignore: list[Literal["trainer", "tensorboard", "printed"]] = []


class Notify(_Strict):
    """Who hears that the job has ended. `webhook` names a secret, since whoever has such a URL can post."""

    when: Literal["finish", "failure"] = "finish"
    email: bool = False
    webhook: fields.Name | None = None

    @field_validator("webhook", mode="before")
    @classmethod
    def _refuse_url(cls, value: Any) -> Any:
        if "://" in str(value):
            raise ValueError("Save the URL with `runyard secret create NAME`, and give that name here.")
        return value

    @model_validator(mode="after")
    def _check_receiver(self) -> Self:
        if not self.email and not self.webhook:
            raise ValueError("Say who is to be told: email, a webhook or both.")
        return self


class Watch(_Strict):
    """What to do about a job that goes wrong without failing."""

    diverged: Literal["tell", "stop", "rollback"] = "tell"
    stuck: Literal["tell", "stop"] = "tell"
    wasteful: Literal["tell", "stop"] = "tell"
    patience: fields.Duration = "5m"
    loss: fields.Line | None = None
    lr_factor: float = Field(default=0.5, gt=0, le=1)
    rollbacks: fields.Retries = 3

    @property
    def patience_seconds(self) -> int:
        return fields.duration_seconds(self.patience)


NESTED_KINDS: dict[str, type[BaseModel]] = {
    "accelerator": Accelerator,
    "code": Code,
    "metrics": Metrics,
    "sweep": Sweep,
    "notify": Notify,
    "watch": Watch,
}
MOUNT_KINDS: dict[str, type[DatasetMount | WorkspaceMount | InputMount]] = {
    "datasets": DatasetMount,
    "workspaces": WorkspaceMount,
    "inputs": InputMount,
}


class JobSpec(Section):
    """A job to run. Only `name` and a `command`, `script`, `recipe` or `image` are required."""

    name: fields.Title
    team: fields.Name | None = None
    cluster: fields.Name | None = None
    instance: fields.Name | None = None
    accelerator: Accelerator | None = None
    image: sources.ImageName | None = None
    code: Code | None = None
    datasets: list[DatasetMount] = Field(default=[], max_length=MAX_ITEMS)
    workspaces: list[WorkspaceMount] = Field(default=[], max_length=MAX_ITEMS)
    inputs: list[InputMount] = Field(default=[], max_length=MAX_ITEMS)
    results: fields.MountPoint = DEFAULT_RESULTS
    outputs: list[fields.Line] = Field(default=[], max_length=MAX_ITEMS)
    export_results: fields.S3Url | None = None
    workdir: fields.AbsolutePath | None = None
    command: fields.ShellText | None = None
    script: fields.Line | None = None
    args: list[fields.Text] = []
    recipe: fields.Name | None = None
    params: dict[fields.Variable, fields.Param] = {}
    processes: fields.Count | None = None
    ports: list[fields.Port] = Field(default=[], max_length=MAX_ITEMS)
    access: Literal["owner", "team"] = "owner"
    env: dict[fields.Variable, fields.Text] = {}
    secrets: dict[fields.Variable, fields.Name] = {}
    metrics: Metrics | None = None
    max_runtime: fields.Duration | None = None
    idle_timeout: fields.Duration | None = None
    labels: list[fields.Label] = Field(default=[], max_length=MAX_ITEMS)

    replicas: fields.Count = 1
    run_on: Literal["all", "first"] = "all"
    priority: Literal["low", "normal", "high"] = "normal"
    preempt: Literal["runonce", "resumable", "restartable"] = "runonce"
    retries: fields.Retries = 0
    sweep: Sweep | None = None
    notify: Notify | None = None
    watch: Watch | None = None

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        """Raises SpecError with messages by field."""
        return validate(cls, data, keys_at=_keys_at)

    @classmethod
    def from_yaml(cls, document: str | bytes) -> Self:
        """Read YAML or JSON text."""
        return cls.from_dict(documents.load(document))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        with open(path, "rb") as file:
            return cls.from_yaml(documents.read(file))

    def to_dict(self) -> dict[str, Any]:
        """The keys that were given, also those changed in place afterwards."""
        given = self.model_dump(exclude_defaults=True) | self.model_dump(exclude_unset=True)
        return {key: given[key] for key in type(self).model_fields if key in given}

    def to_yaml(self) -> str:
        return documents.dump(self.to_dict())

    @property
    def max_runtime_seconds(self) -> int | None:
        return None if self.max_runtime is None else fields.duration_seconds(self.max_runtime)

    @property
    def idle_timeout_seconds(self) -> int | None:
        return None if self.idle_timeout is None else fields.duration_seconds(self.idle_timeout)

    def mount_points(self) -> Iterator[tuple[str, str]]:
        """Each mount point with the field that sets it."""
        if self.code and self.code.has_files:
            yield "code", CODE_MOUNT
        yield "results", self.results
        for key in MOUNT_KINDS:
            for index, mount in enumerate(getattr(self, key)):
                yield f"{key}.{index}.mount", mount.target

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if errors := dict(self._run_errors()) | dict(self._mount_errors()):
            raise FieldErrors(errors)
        return self

    def _run_errors(self) -> Iterator[tuple[str, str]]:
        chosen = [key for key in RUN_KEYS if getattr(self, key)]
        if not chosen and not self.image:
            yield "command", "Give something to run: a command, a script, a recipe or an image."
        if self.image and any(fields.is_within(path, "~") for path in self.outputs):
            yield "outputs", "An image chooses its own home, so write the path in full, as in /root/out."
        if self.instance and self.accelerator:
            yield "accelerator", "Give an instance or an accelerator, not both."
        for extra in chosen[1:]:
            yield extra, f"Give only one of command, script and recipe; {chosen[0]} is set too."
        if self.args and not self.script and (chosen or not self.image):
            yield (
                "args",
                "Arguments go with a script or an image. Write a command's arguments into the command.",
            )
        if self.params and not self.recipe:
            yield "params", "Parameters go with a recipe. A script takes args."
        if not (self.script or self.recipe) and (self.processes or 1) > 1:
            yield "processes", "A command runs once. Use a script, or call torchrun in the command."
        if self.run_on == "first" and self.replicas > 1 and (self.script or self.recipe):
            yield "run_on", "A script or recipe runs on all replicas. To fan out by hand, give a command."
        if self.script and self.script.startswith("-"):
            yield "script", "Give the path of a Python file. Its options go in args."
        if len(set(self.ports)) < len(self.ports):
            yield "ports", "Name each port once."
        for variable in sorted(self.secrets.keys() & self.env.keys()):
            yield f"secrets.{variable}", "This variable is set in env too. Remove one."

    def _mount_errors(self) -> Iterator[tuple[str, str]]:
        taken: list[str] = []
        for field, path in self.mount_points():
            if clash := mount_clash(path, taken):
                yield field, clash
            taken.append(path)


def mount_clash(path: str, taken: Iterable[str]) -> str:
    """Why nothing can be mounted there; empty if something can."""
    other = next((other for other in taken if fields.overlap(path, other)), None)
    return f"{path} overlaps the mount at {other}. Give each mount a separate folder." if other else ""


def _keys_at(location: Location) -> Iterable[str]:
    if not location:
        return JobSpec.model_fields
    return (MOUNT_KINDS | NESTED_KINDS)[str(location[0])].model_fields
