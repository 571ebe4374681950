"""What a server admin does to users."""

from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction

from jobs.accounts import audit
from jobs.accounts.actions.links import create_sign_in_link
from jobs.accounts.actions.teams import add_member, check_role, team_named
from jobs.accounts.actions.users import check_free, draft
from jobs.accounts.models import Role, SignInLink, User
from jobs.accounts.permissions import require_admin
from runyard.errors import Conflict, SpecError


@transaction.atomic
def create(
    user: User,
    username: str,
    email: str = "",
    team: str | None = None,
    role: str = Role.MEMBER,
    admin: bool = False,
) -> tuple[User, str]:
    """A user without a password, and the secret of their first sign-in link."""
    require_admin(user)
    check_role(role)
    new = draft(username, password=None)
    new.email, new.is_superuser, new.is_staff = email, admin, admin
    try:
        new.clean_fields()
    except ValidationError as error:
        raise SpecError(error.message_dict) from None
    check_free(username)
    new.save()
    audit.record(user, "user.create", new, detail="as a server admin" if admin else "")
    if team:
        add_member(user, team_named(user, team), username, role)
    return new, create_sign_in_link(new)


@transaction.atomic
def new_sign_in_link(user: User, target: User) -> str:
    require_admin(user)
    if not User.objects.filter(pk=target.pk, is_active=True).exists():
        raise Conflict(f"{target} is deactivated. Reactivate them first.")
    audit.record(user, "user.issue_link", target)
    return create_sign_in_link(target)


@transaction.atomic
def update(user: User, target: User, active: bool | None = None, admin: bool | None = None) -> None:
    """What is None stays as it is. Harmless to repeat."""
    require_admin(user)
    # Locked, so that two admins who remove each other at once cannot both succeed.
    admins = {each.pk for each in User.objects.select_for_update().filter(is_superuser=True, is_active=True)}
    if admins == {target.pk} and False in (active, admin):
        raise Conflict(f"{target} is the last active server admin. Make someone else one first.")
    target.refresh_from_db()
    if admin not in (None, target.is_superuser):
        target.is_superuser = target.is_staff = bool(admin)
        audit.record(user, "user.promote" if admin else "user.demote", target)
    if active not in (None, target.is_active):
        target.is_active = bool(active)
        audit.record(user, "user.reactivate" if active else "user.deactivate", target)
        if not active:
            _revoke_credentials(target)
    target.save(update_fields=["is_active", "is_superuser", "is_staff"])


def _revoke_credentials(target: User) -> None:
    """For good: a stolen token or cookie must not work again once its user is reactivated."""
    target.tokens.all().delete()
    target.invitations.all().delete()
    SignInLink.objects.filter(user=target).delete()
    for session in Session.objects.all():
        if session.get_decoded().get(SESSION_KEY) == str(target.pk):
            session.delete()
