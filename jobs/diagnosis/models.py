from typing import Self

from django.db import models
from django.utils import timezone

from jobs.accounts.models import Team, User
from jobs.runs.models import Attempt


class Kind(models.TextChoices):
    DIVERGED = "diverged"
    STUCK = "stuck"
    SLOW_RANK = "slow_rank"
    THROTTLED_GPU = "throttled_gpu"
    IDLE_GPU = "idle_gpu"
    STARVED_LOADER = "starved_loader"


class Action(models.TextChoices):
    TOLD = "told"
    STOPPED = "stopped"
    ROLLED_BACK = "rolled_back"


class FindingQuerySet(models.QuerySet["Finding"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(attempt__job__team__in=Team.objects.visible_to(user))


class Finding(models.Model):
    """Something that is wrong with an attempt that has not failed."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="findings")
    kind = models.CharField(max_length=20, choices=Kind)
    summary = models.TextField()
    advice = models.TextField()
    details = models.JSONField(default=dict)  # by kind; docs/monitoring/diagnosis.md lists them
    action = models.CharField(max_length=20, choices=Action, default=Action.TOLD)
    created_at = models.DateTimeField(default=timezone.now)
    cleared_at = models.DateTimeField(null=True)  # when a stuck job went on

    objects = FindingQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["attempt", "kind"], name="one_finding_per_kind")]

    def __str__(self) -> str:
        return f"{self.attempt}: {self.kind}"
