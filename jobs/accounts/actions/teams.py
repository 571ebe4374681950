"""Teams and who is in them."""

import re

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import ProtectedError

from jobs.accounts import audit
from jobs.accounts.models import Membership, Role, Team, User
from jobs.accounts.permissions import require_admin
from runyard.errors import Conflict, SpecError, suggest
from runyard.spec.fields import NAME_PATTERN, NAME_RULE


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


def team_named(user: User, name: str) -> Team:
    teams = Team.objects.visible_to(user)
    if team := teams.filter(name=name).first():
        return team
    known = teams.values_list("name", flat=True)
    raise SpecError({"team": f'There is no team "{name}". {suggest(name, known)}'.strip()})


def check_name(field: str, name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise SpecError({field: NAME_RULE})


def check_role(role: str) -> None:
    if role not in Role.values:
        raise SpecError({"role": "Choose admin, member or viewer."})


def check_manages(user: User, team: Team) -> None:
    if not Team.objects.managed_by(user).filter(pk=team.pk).exists():
        raise PermissionDenied(f"Only an admin of {team} can do this.")


@transaction.atomic
def create(user: User, name: str, admin: str | None = None) -> Team:
    """`admin` is the username of its first admin, by default the maker."""
    # A team can launch jobs, so whoever could make one could give themselves the hardware.
    require_admin(user, "create a team")
    check_name("name", name)
    if taken := Team.objects.filter(name__iexact=name).first():
        raise SpecError({"name": f'There is already a team "{taken}".'})
    first_admin = _active_user("admin", admin) if admin else user
    team = Team.objects.create(name=name)
    Membership.objects.create(team=team, user=first_admin, role=Role.ADMIN)
    audit.record(user, "team.create", team, team, f"with {first_admin} as admin")
    return team


@transaction.atomic
def delete(user: User, team: Team) -> None:
    """Only a team that holds nothing, so that no one's work goes with it."""
    require_admin(user, "delete a team")
    audit.record(user, "team.delete", team)
    try:
        team.delete()
    except ProtectedError as error:
        held = sorted({str(row._meta.verbose_name_plural) for row in error.protected_objects})
        raise Conflict(f"{team} still has {', '.join(held)}. Only an empty team can be deleted.") from None


@transaction.atomic
def add_member(user: User, team: Team, username: str, role: str = Role.MEMBER) -> Membership:
    # A user's first team is where their uploads go, so a team's own admins must ask, by invitation.
    require_admin(user, "add someone without an invitation")
    check_role(role)
    member = _active_user("username", username)
    membership, added = Membership.objects.get_or_create(team=team, user=member, defaults={"role": role})
    if not added:
        raise SpecError({"username": f"{member} is already in {team}."})
    audit.record(user, "member.add", member, team, f"as {role}")
    return membership


@transaction.atomic
def set_role(user: User, membership: Membership, role: str) -> Membership:
    check_manages(user, membership.team)
    check_role(role)
    membership = _current(membership)
    if role != membership.role:
        _step_down(membership)
        audit.record(
            user, "member.set_role", membership.user, membership.team, f"{membership.role} to {role}"
        )
        membership.role = role
        membership.save(update_fields=["role"])
    return membership


@transaction.atomic
def remove_member(user: User, membership: Membership) -> None:
    """Anyone may remove themselves."""
    leaving = membership.user == user
    if not leaving:
        check_manages(user, membership.team)
    membership = _current(membership)
    _step_down(membership)
    audit.record(user, "member.leave" if leaving else "member.remove", membership.user, membership.team)
    membership.delete()


def _current(membership: Membership) -> Membership:
    """Read again inside the transaction, since two admins may be changing each other."""
    current = Membership.objects.select_related("team", "user").filter(pk=membership.pk).first()
    if current is None:
        raise Conflict(f"{membership.user} is no longer in {membership.team}.")
    return current


def _step_down(membership: Membership) -> None:
    if membership.role != Role.ADMIN:
        return
    member, team = membership.user, membership.team
    others = team.memberships.filter(role=Role.ADMIN, user__is_active=True).exclude(user=member)
    if member.is_active and not others.exists():
        raise Conflict(f"{member} is the last admin of {team}. Make someone else an admin first.")
    if not member.is_superuser:
        # They are unusable from now on. Deleted, they stay so if the maker is promoted again.
        team.invitations.filter(maker=member).delete()


def _active_user(field: str, username: str) -> User:
    user = User.objects.filter(username=username, is_active=True).first()
    if user is None:
        raise SpecError({field: f'There is no active user "{username}".'})
    return user
