from functools import cached_property
from typing import Self

from django.db import models

from jobs.accounts.models import TeamOwned, TeamOwnedQuerySet
from jobs.runs.models import Job
from runyard.spec.pipeline import Step

PIPELINE_FORMAT = 1
NO_CHECKPOINT = -1  # not null, which a unique constraint would pass over


class PipelineQuerySet(TeamOwnedQuerySet["Pipeline"]):
    def for_lists(self) -> Self:
        return self.select_related("team", "owner").defer("text", "planned_steps")

    def running(self) -> Self:
        return self.filter(state=Pipeline.State.RUNNING)


class Pipeline(TeamOwned):
    class State(models.TextChoices):
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        KILLED = "killed"

    name = models.CharField(max_length=200)
    text = models.TextField()  # the file, as it was submitted
    format = models.PositiveSmallIntegerField(default=PIPELINE_FORMAT)  # of the next two
    planned_steps = models.JSONField()  # each a `Step`, with its datasets and code pinned
    glue = models.JSONField(null=True)  # what `glue.plan` notes for the table and for retention
    warnings = models.JSONField(default=list)
    state = models.CharField(max_length=20, choices=State, default=State.RUNNING, db_index=True)
    ended_at = models.DateTimeField(null=True)
    # [job, step] of checkpoints that were gone at the launch, or saved only because their job was stopped.
    passed_over = models.JSONField(default=list)

    objects = PipelineQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.pk} {self.name}"

    @cached_property
    def steps(self) -> dict[str, Step]:
        return {step["name"]: Step(**step) for step in self.planned_steps}


class Submission(models.Model):
    """One try of a step. It is made in the transaction that queues its job, so none is queued twice."""

    pipeline = models.ForeignKey(Pipeline, models.CASCADE, related_name="submissions", db_index=False)
    step = models.CharField(max_length=100)
    checkpoint = models.BigIntegerField(default=NO_CHECKPOINT)
    number = models.PositiveIntegerField(default=1)
    job = models.OneToOneField(Job, models.PROTECT, null=True, related_name="submission")
    refusal = models.TextField(blank=True)  # why there is no job

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["pipeline", "step", "checkpoint", "number"], name="one_job_per_try"
            )
        ]

    def __str__(self) -> str:
        return f"Pipeline {self.pipeline_id}: {self.step}"
