from typing import Self

from django.db import models
from django.db.models.functions import Coalesce

from jobs.accounts.models import Team, User

# A file that several kinds share counts for the first of them.
KINDS = ("datasets", "models", "workspaces", "results", "logs", "code", "caches", "uploads")


class AdminsOnlyQuerySet(models.QuerySet):
    def visible_to(self, user: User) -> Self:
        return self.all() if user.is_superuser else self.none()


class RetentionRule(models.Model):
    """How long results outlast their job. The rule with no team is the server's default."""

    team = models.OneToOneField(Team, models.CASCADE, null=True, related_name="retention_rule")
    days = models.PositiveIntegerField(null=True)  # None: for ever

    objects = AdminsOnlyQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(Coalesce("team", 0), name="one_default_retention")]

    def __str__(self) -> str:
        return f"Retention of {self.team or 'the server'}"


class Measurement(models.Model):
    """The one row about the latest walk through the home."""

    requested_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    team_bytes = models.JSONField(default=dict)  # {team's id: {kind: bytes}}
    result_bytes = models.JSONField(default=dict)  # {job's id: bytes}
    # Files that stopped halfway. They belong to a user, who may resume them into any team.
    partial_bytes = models.PositiveBigIntegerField(default=0)
    other_bytes = models.PositiveBigIntegerField(default=0)
    unread_folders = models.PositiveIntegerField(default=0)

    objects = AdminsOnlyQuerySet.as_manager()

    def __str__(self) -> str:
        return "Storage measurement"

    @classmethod
    def last(cls) -> "Measurement":
        return cls.objects.defer("result_bytes").first() or cls()

    @property
    def is_pending(self) -> bool:
        """Asked for, and not answered by a walk that began afterwards."""
        return bool(self.requested_at and not (self.started_at and self.started_at >= self.requested_at))
