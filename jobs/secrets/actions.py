import re

from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobs.accounts import audit
from jobs.accounts.actions import check_name, team_to_work_in
from jobs.accounts.models import User
from jobs.secrets import vault
from jobs.secrets.models import Secret
from runyard.errors import SpecError
from runyard.spec.fields import MAX_TEXT_BYTES


@transaction.atomic
def create(user: User, name: str, value: str, *, team: str | None = None) -> Secret:
    """With no team the secret is personal."""
    secret = Secret(owner=user, name=name, team=team_to_work_in(user, team) if team else None)
    check_name("name", name)
    if Secret.objects.visible_to(user).filter(team=secret.team, name=name).exists():
        holder = "The team already has" if team else "You already have"
        raise SpecError({"name": f'{holder} a secret "{name}". Replace its value or choose another name.'})
    _store(secret, value)
    audit.record(user, "secret.create", secret, secret.team)
    return secret


@transaction.atomic
def replace(user: User, secret: Secret, value: str) -> None:
    _require_manager(user, secret)
    _store(secret, value)
    audit.record(user, "secret.replace", secret, secret.team)


@transaction.atomic
def delete(user: User, secret: Secret) -> None:
    """Never refused for a job's sake: a leaked secret must go at once. A job that waits for it fails."""
    _require_manager(user, secret)
    audit.record(user, "secret.delete", secret, secret.team)
    secret.delete()


def _store(secret: Secret, value: str) -> None:
    if not value.strip():
        raise SpecError({"value": "The value is empty."})
    if re.search("[\0\ud800-\udfff]", value):
        raise SpecError({"value": "A variable holds only text without NUL. Encode other data with base64."})
    if len(value.encode()) > MAX_TEXT_BYTES:
        raise SpecError({"value": f"A variable holds at most {MAX_TEXT_BYTES:,} bytes."})
    vault.seal(secret, value)
    secret.save()


def _require_manager(user: User, secret: Secret) -> None:
    if not secret.is_managed_by(user):
        raise PermissionDenied("Only who saved the secret or a team admin can do this.")
