import uuid
from pathlib import Path
from typing import Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from jobs import home
from jobs.accounts.models import Membership, Team, TeamOwned, TeamOwnedQuerySet, User, validate_name
from jobs.storage.volumes import Volume


class Collection(TeamOwned):
    """A name with numbered versions that never change: a dataset or a model."""

    name = models.CharField(max_length=100, validators=[validate_name])
    description = models.TextField(blank=True)
    # Kept apart from the versions, so that a deleted version's number is not given out again.
    last_number = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name


class Version(models.Model):
    number = models.PositiveIntegerField()
    key = models.UUIDField(unique=True, editable=False)
    files = models.PositiveIntegerField()
    size = models.PositiveBigIntegerField()
    owner = models.ForeignKey(User, models.PROTECT)
    origin = models.TextField(blank=True)  # where the files came from, in words or as a URL
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    @property
    def lease_name(self) -> str:
        return f"version:{self.key.hex}"

    def is_managed_by(self, user: User, collection: Collection) -> bool:
        may_write = Team.objects.writable_by(user).filter(pk=collection.team_id).exists()
        return (may_write and self.owner_id == user.pk) or collection.is_managed_by(user)


class Dataset(Collection):
    objects = TeamOwnedQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_dataset_per_name")]


class DatasetVersion(Version):
    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="versions")
    # Set for a folder of the server that is used where it lies. Runyard never writes or deletes there.
    server_path = models.TextField(blank=True)

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["dataset", "number"], name="one_version_per_number")]

    def __str__(self) -> str:
        return f"{self.dataset}:{self.number}"

    @property
    def volume(self) -> Volume:
        if self.server_path:
            return Volume(Path(self.server_path), foreign=True)
        return Volume(home.current().dataset(self.key))


class UploadKind(models.TextChoices):
    DATASET = "dataset"
    MODEL = "model"


class UploadQuerySet(models.QuerySet["Upload"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(owner=user, team__in=Team.objects.writable_by(user))


class Upload(TeamOwned):
    """A version in the making. Its folder becomes the version's, so finishing moves no file."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    kind = models.CharField(max_length=20, choices=UploadKind, default=UploadKind.DATASET)
    name = models.CharField(max_length=100)
    # Of a model version, where the sender chose them.
    number = models.PositiveIntegerField(null=True)
    job_id = models.PositiveBigIntegerField(null=True)

    objects = UploadQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Upload to {self.name}"

    @property
    def volume(self) -> Volume:
        folder_of = home.current().model if self.kind == UploadKind.MODEL else home.current().dataset
        return Volume(folder_of(self.id))


class Mode(models.TextChoices):
    RW = "rw", "read and write"
    RO = "ro", "read only"


class WorkspaceQuerySet(models.QuerySet["Workspace"]):
    def visible_to(self, user: User) -> Self:
        return self._reached(user, Team.objects.visible_to(user), Mode.values)

    def writable_by(self, user: User) -> Self:
        return self._reached(user, Team.objects.writable_by(user), [Mode.RW])

    def in_team(self, name: str) -> Self:
        """The team's own, and those shared with it."""
        shared = WorkspaceShare.objects.filter(team__name=name).values("workspace")
        return self.filter(Q(team__name=name) | Q(pk__in=shared))

    def listed_for(self, user: User) -> Self:
        """With what a list shows of each, and whether it is `writable` by the user."""
        writable = Exists(Workspace.objects.writable_by(user).filter(pk=OuterRef("pk")))
        return (
            self.annotate(writable=writable).select_related("team", "owner").prefetch_related("shares__team")
        )

    def _reached(self, user: User, teams: models.QuerySet[Team], modes: list[str]) -> Self:
        if user.is_superuser:
            return self.all()
        shares = WorkspaceShare.objects.filter(team__in=teams, mode__in=modes)
        owner_stays = Q(owner__is_superuser=True) | Q(
            Exists(Membership.objects.filter(team=OuterRef("team"), user=OuterRef("owner")))
        )
        left_behind = Q(team__in=Team.objects.managed_by(user)) & ~(owner_stays & Q(owner__is_active=True))
        return self.filter(Q(owner=user, team__in=teams) | Q(pk__in=shares.values("workspace")) | left_behind)


class Workspace(TeamOwned):
    """Private to its owner until it is shared, also with the team that it belongs to."""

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

    @property
    def lease_name(self) -> str:
        return f"workspace:{self.key.hex}"

    def is_writable_by(self, user: User) -> bool:
        return Workspace.objects.writable_by(user).filter(pk=self.pk).exists()


class WorkspaceShare(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="shares")
    team = models.ForeignKey(Team, models.CASCADE)
    mode = models.CharField(max_length=2, choices=Mode, default=Mode.RW)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["workspace", "team"], name="one_share_per_team")]

    def __str__(self) -> str:
        return f"{self.workspace} with {self.team}"


class CodeUpload(TeamOwned):
    """A folder of code, sent from a user's machine."""

    digest = models.CharField(max_length=64)  # SHA-256 of the tar before compression
    # Names its folder. With the digest there, a pending discard could take the same files sent again.
    key = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    files = models.PositiveIntegerField()
    size = models.PositiveBigIntegerField()
    # What the sender says was checked out, and whether the folder differed from it.
    commit = models.CharField(max_length=64, blank=True)
    dirty = models.BooleanField(null=True)
    offered_at = models.DateTimeField(default=timezone.now)

    objects = TeamOwnedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "digest"], name="one_code_upload_per_digest")]

    def __str__(self) -> str:
        return self.digest[:12]

    @property
    def archive(self) -> Path:
        return home.current().code / str(self.team_id) / self.key.hex / "code.tar.gz"

    @property
    def lease_name(self) -> str:
        return f"code:{self.key.hex}"


class Lease(models.Model):
    """A job's hold on what it mounts, from submission to its end. Afterwards, the record that it did."""

    name = models.CharField(max_length=100, db_index=True)  # the `lease_name` of what is held
    job_id = models.PositiveBigIntegerField(db_index=True)
    released = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "job_id"], name="one_lease_per_job")]

    def __str__(self) -> str:
        return f"Job {self.job_id} on {self.name}"


class Discard(models.Model):
    """A folder that nothing names any more. The row goes once the folder has, so a crash leaves no litter."""

    path = models.TextField()  # inside the home

    def __str__(self) -> str:
        return self.path
