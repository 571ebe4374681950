import re
import secrets
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from jobs.accounts.models import ApiToken, Membership, Role, SignInLink, Team, User, digest
from runyard.errors import SpecError, suggest
from runyard.spec.fields import NAME_PATTERN, NAME_RULE

SIGN_IN_LINK_LIFETIME = timedelta(hours=24)


@transaction.atomic
def create_first_admin() -> User:
    """The user `admin`, who has no password and signs in by link."""
    admin = User.objects.create_superuser("admin")
    team, _ = Team.objects.get_or_create(name="default")
    Membership.objects.create(team=team, user=admin, role=Role.ADMIN)
    return admin


def create_token(user: User, name: str) -> str:
    """Returns the token itself, which is not stored."""
    token = "ry_" + secrets.token_urlsafe(32)
    ApiToken.objects.create(user=user, name=name, digest=digest(token))
    return token


def user_for_token(token: str) -> User | None:
    found = ApiToken.objects.usable().select_related("user").filter(digest=digest(token)).first()
    return found.user if found else None


def create_sign_in_link(user: User) -> str:
    """Returns the link's secret. It replaces the user's earlier link."""
    secret = secrets.token_urlsafe(32)
    with transaction.atomic():
        SignInLink.objects.filter(user=user).delete()
        expires_at = timezone.now() + SIGN_IN_LINK_LIFETIME
        SignInLink.objects.create(user=user, digest=digest(secret), expires_at=expires_at)
    return secret


def redeem_sign_in_link(secret: str) -> User | None:
    links = SignInLink.objects.filter(digest=digest(secret), expires_at__gt=timezone.now())
    link = links.filter(user__is_active=True).select_related("user").first()
    # Of two requests that race, only the one whose delete finds the row is let in.
    return link.user if link and links.delete()[0] else None


def team_to_work_in(user: User, name: str | None) -> Team:
    """The named team, or else the first that the user joined, if the user may make things in it."""
    visible = Team.objects.visible_to(user)
    writable = Team.objects.writable_by(user)
    if name and not visible.filter(name=name).exists():
        known = visible.values_list("name", flat=True)
        raise SpecError({"team": f'You are in no team "{name}". {suggest(name, known)}'})
    if name:
        team = writable.filter(name=name).first()
    else:
        joined = user.memberships.filter(team__in=writable).select_related("team").order_by("id").first()
        team = joined.team if joined else writable.first()
    if team is None:
        raise PermissionDenied("Only a team's members can do this. Ask an admin to make you one.")
    return team


def check_name(field: str, name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise SpecError({field: NAME_RULE})
