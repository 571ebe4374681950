"""Links that let their holder join a team. Only their digests are stored."""

import secrets

from django.db import transaction
from django.db.models import F

from jobs.accounts import audit
from jobs.accounts.actions import teams, users
from jobs.accounts.expiry import expiry
from jobs.accounts.models import Invitation, Membership, Role, Team, User, digest
from runyard.errors import Conflict, SpecError
from runyard.units import count_of

DEFAULT_LIFETIME = "7d"
MAX_DAYS = 90
MAX_USES = 1000
UNUSABLE = "This invitation has expired, is used up or was revoked. Ask the team's admin for a new link."


@transaction.atomic
def create(
    user: User, team: Team, role: str = Role.MEMBER, expires_in: str = DEFAULT_LIFETIME, max_uses: int = 1
) -> tuple[Invitation, str]:
    """Returns the record and the link's secret."""
    teams.check_manages(user, team)
    teams.check_role(role)
    if not 1 <= max_uses <= MAX_USES:
        raise SpecError({"max_uses": f"Give a number from 1 to {MAX_USES:,}."})
    secret = secrets.token_urlsafe(32)
    invitation = Invitation.objects.create(
        team=team,
        maker=user,
        role=role,
        digest=digest(secret),
        expires_at=expiry(expires_in, MAX_DAYS),
        max_uses=max_uses,
    )
    terms = f"as {role}, {count_of(max_uses, 'use')}, expires in {expires_in}"
    audit.record(user, "invitation.create", invitation, team, terms)
    return invitation, secret


@transaction.atomic
def revoke(user: User, invitation: Invitation) -> None:
    teams.check_manages(user, invitation.team)
    audit.record(user, "invitation.revoke", invitation, invitation.team)
    invitation.delete()


def find(secret: str) -> Invitation | None:
    return Invitation.objects.usable().select_related("team", "maker").filter(digest=digest(secret)).first()


@transaction.atomic
def accept(user: User, secret: str) -> Membership:
    """Someone who is already in the team keeps their role, and the link keeps its use."""
    invitation = _usable(secret)
    team = invitation.team
    if membership := Membership.objects.filter(team=team, user=user).first():
        return membership
    if invitation.used_by.contains(user):
        raise Conflict("You have used this link before. Ask the team's admin for a new one.")
    if not Invitation.objects.usable().filter(pk=invitation.pk).update(uses=F("uses") + 1):
        raise SpecError({"invitation": UNUSABLE})
    invitation.used_by.add(user)
    detail = f"as {invitation.role}, by invitation {invitation.pk} from {invitation.maker}"
    audit.record(user, "member.join", user, team, detail)
    return Membership.objects.create(team=team, user=user, role=invitation.role)


def sign_up(secret: str, username: str, password: str) -> Membership:
    # First, so that only the holder of a link can learn which usernames are taken.
    _usable(secret)
    user = users.draft(username, password)  # hashing is slow, so it stays outside the transaction
    with transaction.atomic():
        users.enrol(user, "by invitation")
        return accept(user, secret)


def _usable(secret: str) -> Invitation:
    invitation = find(secret)
    if invitation is None:
        raise SpecError({"invitation": UNUSABLE})
    return invitation
