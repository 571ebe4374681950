import uuid
from typing import Self

from django.db import models

from jobs import home
from jobs.accounts.models import Team, TeamOwned, User, validate_name
from jobs.storage.volumes import Volume


class DatasetQuerySet(models.QuerySet["Dataset"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(team__in=Team.objects.visible_to(user))


class Dataset(TeamOwned):
    name = models.CharField(max_length=100, validators=[validate_name])

    objects = DatasetQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_dataset_per_name")]

    def __str__(self) -> str:
        return self.name


class DatasetVersion(models.Model):
    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="versions")
    number = models.PositiveIntegerField()
    key = models.UUIDField(unique=True, editable=False)
    files = models.PositiveIntegerField()
    size = models.PositiveBigIntegerField()
    owner = models.ForeignKey(User, models.PROTECT)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["dataset", "number"], name="one_version_per_number")]

    def __str__(self) -> str:
        return f"{self.dataset}:{self.number}"

    @property
    def volume(self) -> Volume:
        return Volume(home.current().dataset(self.key))


class UploadQuerySet(models.QuerySet["Upload"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(owner=user, team__in=Team.objects.writable_by(user))


class Upload(TeamOwned):
    """A dataset version in the making. Its folder becomes the version's, so finishing moves no file."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    dataset_name = models.CharField(max_length=100)

    objects = UploadQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Upload to {self.dataset_name}"

    @property
    def volume(self) -> Volume:
        return Volume(home.current().dataset(self.id))


class WorkspaceQuerySet(models.QuerySet["Workspace"]):
    def visible_to(self, user: User) -> Self:
        if user.is_superuser:
            return self.all()
        return self.filter(owner=user, team__in=Team.objects.visible_to(user))


class Workspace(TeamOwned):
    name = models.CharField(max_length=100, validators=[validate_name])
    key = models.UUIDField(unique=True, default=uuid.uuid4, editable=False)

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_workspace_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def volume(self) -> Volume:
        return Volume(home.current().workspace(self.key))
