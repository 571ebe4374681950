"""Checks that the actions of every app share."""

from django.core.exceptions import PermissionDenied

from jobs.accounts.models import Team, User
from runyard.errors import RunyardError


def require_admin(user: User, deed: str = "do this") -> None:
    if not user.is_superuser:
        raise PermissionDenied(f"Only a server admin can {deed}.")


def check_still_member(user: User, team: Team) -> None:
    """For work that has waited in a queue, while its owner may have lost the right to it."""
    if not user.is_active:
        raise RunyardError(f"{user} is deactivated.")
    if not Team.objects.writable_by(user).filter(pk=team.pk).exists():
        raise RunyardError(f"{user} is no longer a member of the team {team}.")
