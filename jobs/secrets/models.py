import re
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs.accounts.models import Team, TeamOwned, TeamOwnedQuerySet, User, managed_by, validate_name
from jobs.secrets import ssh_keys


class Encrypted(models.Model):
    """A row with a value that only `jobs.secrets.vault` reads and writes."""

    ciphertext = models.TextField(editable=False)
    # Names the key. Empty if there is no value, or if its key was given up as lost.
    key_id = models.CharField(max_length=16, editable=False)
    updated_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        abstract = True


class SecretQuerySet(models.QuerySet["Secret"]):
    def visible_to(self, user: User) -> Self:
        """A personal secret is its owner's alone, even to a server admin."""
        return self.filter(Q(team=None, owner=user) | Q(team__in=Team.objects.visible_to(user)))

    def usable_in(self, user: User, team: Team) -> Self:
        """What each name means in this user's job for this team: a personal secret hides the team's."""
        personal = Q(team=None, owner=user)
        hidden = Secret.objects.filter(personal).values("name")
        shared = Q(team__in=Team.objects.writable_by(user).filter(pk=team.pk)) & ~Q(name__in=hidden)
        return self.filter(personal | shared)


class Secret(Encrypted):
    name = models.CharField(max_length=100, validators=[validate_name])
    # None for a personal secret.
    team = models.ForeignKey(Team, models.PROTECT, null=True, blank=True)
    owner = models.ForeignKey(User, models.PROTECT)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = SecretQuerySet.as_manager()

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(fields=["team", "name"], name="one_team_secret_per_name"),
            models.UniqueConstraint(
                fields=["owner", "name"], condition=Q(team=None), name="one_personal_secret_per_name"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def is_managed_by(self, user: User) -> bool:
        return Secret.objects.filter(Q(team=None, owner=user) | managed_by(user), pk=self.pk).exists()


class Kind(models.TextChoices):
    S3 = "s3", "S3"
    GIT = "git", "Git"
    HTTPS = "https", "HTTPS"
    HUGGINGFACE = "huggingface", "Hugging Face"
    MLFLOW = "mlflow", "MLflow"
    REGISTRY = "registry", "Image registry"


class Connection(TeamOwned, Encrypted):
    """The user name is encrypted with the password, since some hosts take a token in its place."""

    name = models.CharField(max_length=100, validators=[validate_name])
    kind = models.CharField(max_length=20, choices=Kind)
    prefix = models.CharField(max_length=1000)
    endpoint = models.CharField(max_length=1000, blank=True)
    region = models.CharField(max_length=100, blank=True)
    # An SSH host's public keys, one to a line.
    host_key = models.TextField(blank=True)

    objects = TeamOwnedQuerySet.as_manager()

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(fields=["team", "name"], name="one_connection_per_name"),
            models.UniqueConstraint(fields=["team", "prefix"], name="one_connection_per_prefix"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def variable(self) -> str:
        """What its variables in a job begin with."""
        return f"RUNYARD_CONNECTION_{re.sub('[.-]', '_', self.name.upper())}"

    @property
    def has_credentials(self) -> bool:
        return bool(self.ciphertext)

    @property
    def uses_ssh(self) -> bool:
        return self.prefix.startswith("ssh://")

    @property
    def host_fingerprints(self) -> list[str]:
        return [ssh_keys.fingerprint(key) for key in self.host_key.splitlines()]
