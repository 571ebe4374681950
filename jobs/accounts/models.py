import hashlib
from typing import Any, Self, TypeVar

from django.contrib.auth.models import AbstractUser
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from runyard.spec.fields import NAME_PATTERN, NAME_RULE

validate_name = RegexValidator(rf"^{NAME_PATTERN}\Z", NAME_RULE)


def digest(secret: str) -> str:
    # The secrets are 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class User(AbstractUser):
    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        # Invitations that died with a demotion or deactivation must not revive when it is undone.
        self.invitations.exclude(pk__in=Invitation.objects.usable()).delete()


class Role(models.TextChoices):
    ADMIN = "admin"
    MEMBER = "member"
    VIEWER = "viewer"


class TeamQuerySet(models.QuerySet["Team"]):
    def visible_to(self, user: User) -> Self:
        return self._where(user, Role.values)

    def writable_by(self, user: User) -> Self:
        return self._where(user, [Role.ADMIN, Role.MEMBER])

    def managed_by(self, user: User) -> Self:
        return self._where(user, [Role.ADMIN])

    def _where(self, user: User, roles: list[str]) -> Self:
        if user.is_superuser:
            return self.all()
        return self.filter(memberships__user=user, memberships__role__in=roles)


class Team(models.Model):
    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    created_at = models.DateTimeField(auto_now_add=True)
    # The most that its jobs may hold at once, over all clusters.
    gpu_quota = models.PositiveIntegerField("GPU quota", null=True, blank=True)
    cpu_quota = models.PositiveIntegerField("CPU quota", null=True, blank=True)

    objects = TeamQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=20, choices=Role, default=Role.MEMBER)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_role_per_team")]

    def __str__(self) -> str:
        return f"{self.user} in {self.team}"


class InvitationQuerySet(models.QuerySet["Invitation"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(team__in=Team.objects.managed_by(user))

    def usable(self) -> Self:
        leads = Membership.objects.filter(team=OuterRef("team"), user=OuterRef("maker"), role=Role.ADMIN)
        return self.filter(
            Q(maker__is_superuser=True) | Exists(leads),
            maker__is_active=True,
            expires_at__gt=timezone.now(),
            uses__lt=F("max_uses"),
        )


class Invitation(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="invitations")
    maker = models.ForeignKey(User, models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=20, choices=Role)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    max_uses = models.PositiveIntegerField()
    uses = models.PositiveIntegerField(default=0)
    # So that someone who was removed cannot come back by the link that they still hold.
    used_by = models.ManyToManyField(User, related_name="used_invitations")

    objects = InvitationQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Invitation {self.pk} to {self.team}"


class TeamOwned(models.Model):
    """Something that one user made for a team."""

    team = models.ForeignKey(Team, models.PROTECT)
    owner = models.ForeignKey(User, models.PROTECT)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        abstract = True

    def is_managed_by(self, user: User) -> bool:
        return type(self)._default_manager.filter(managed_by(user), pk=self.pk).exists()


_Owned = TypeVar("_Owned", bound=TeamOwned)


class TeamOwnedQuerySet(models.QuerySet[_Owned]):
    """Of things that everyone in their team may see."""

    def visible_to(self, user: User) -> Self:
        return self.filter(team__in=Team.objects.visible_to(user))


def managed_by(user: User) -> Q:
    """Of things that a team owns: a member's own, and all of them for the team's admins."""
    return Q(owner=user, team__in=Team.objects.writable_by(user)) | Q(team__in=Team.objects.managed_by(user))


class ApiTokenQuerySet(models.QuerySet["ApiToken"]):
    def visible_to(self, user: User) -> Self:
        """Not even a server admin's list holds other people's."""
        return self.filter(user=user)

    def usable(self) -> Self:
        unexpired = Q(expires_at=None) | Q(expires_at__gt=timezone.now())
        return self.filter(unexpired, user__is_active=True)


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True)

    objects = ApiTokenQuerySet.as_manager()

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.name} ({self.user})"

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class SignInLink(models.Model):
    user = models.ForeignKey(User, models.CASCADE)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField()

    class Meta:
        verbose_name = "sign-in link"

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"


class PortPass(models.Model):
    """Lets one browser into one port of one job while its session lasts. It begins as a one-time ticket."""

    session = models.ForeignKey("sessions.Session", models.CASCADE, related_name="+")
    origin = models.CharField(max_length=300)
    digest = models.CharField(max_length=64, unique=True, editable=False)  # of the ticket, then of the pass
    browser_digest = models.CharField(max_length=64, editable=False)
    ticket_expires_at = models.DateTimeField(null=True)  # null once the ticket is redeemed

    class Meta:
        verbose_name_plural = "port passes"

    def __str__(self) -> str:
        return f"Pass for {self.origin}"


class Identity(models.Model):
    """Who a user is at an OpenID Connect provider. Only issuer and subject together name a person."""

    user = models.ForeignKey(User, models.CASCADE, related_name="identities")
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name_plural = "identities"
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_identity")]

    def __str__(self) -> str:
        return f"{self.user} at {self.issuer}"


class PasswordGuess(models.Model):
    """A wrong password, counted against one limit."""

    # A digest, since people type passwords into the username box.
    counter = models.CharField(max_length=64, db_index=True)
    time = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        verbose_name_plural = "password guesses"

    def __str__(self) -> str:
        return f"Wrong password at {self.time:%Y-%m-%d %H:%M}"


class AuditEntryQuerySet(models.QuerySet["AuditEntry"]):
    def visible_to(self, user: User) -> Self:
        if user.is_superuser:
            return self.all()
        return self.filter(Q(user=user) | Q(team__in=Team.objects.managed_by(user)))


class AuditEntry(models.Model):
    time = models.DateTimeField(default=timezone.now)
    user = models.ForeignKey(User, models.PROTECT, null=True)
    team = models.ForeignKey(Team, models.SET_NULL, null=True)
    action = models.CharField(max_length=50, db_index=True)
    # Text, since the entry outlives what it names.
    subject = models.TextField()
    detail = models.TextField(blank=True)

    objects = AuditEntryQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.user or 'Runyard'}: {self.action} {self.subject}"
