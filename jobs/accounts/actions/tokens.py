"""Personal API tokens. Only their digests are stored."""

import secrets
from contextlib import suppress
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import OperationalError, transaction
from django.utils import timezone

from jobs.accounts import audit
from jobs.accounts.expiry import expiry
from jobs.accounts.models import ApiToken, User, digest
from runyard.errors import SpecError

PREFIX = "ry_"
NEVER = "never"
DEFAULT_LIFETIME = "90d"
MAX_DAYS = 3650
# A write for every request would make readers queue behind writers.
LAST_USE_PRECISION = timedelta(minutes=1)


@transaction.atomic
def issue(user: User, name: str, expires_in: str = DEFAULT_LIFETIME) -> tuple[ApiToken, str]:
    """Returns the record and the token itself."""
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise SpecError({"name": "Use one line of up to 100 characters."})
    expires_at = None if expires_in == NEVER else expiry(expires_in, MAX_DAYS)
    secret = PREFIX + secrets.token_urlsafe(32)
    token = ApiToken.objects.create(user=user, name=name, digest=digest(secret), expires_at=expires_at)
    audit.record(user, "token.create", name, detail=f"expires in {expires_in}" if expires_at else "")
    return token, secret


def create_token(user: User, name: str) -> str:
    """A token that never expires."""
    return issue(user, name, NEVER)[1]


@transaction.atomic
def revoke(user: User, token: ApiToken) -> None:
    if token.user != user and not user.is_superuser:
        raise PermissionDenied("Only its owner or a server admin can revoke a token.")
    audit.record(user, "token.revoke", token.name, detail="" if token.user == user else f"of {token.user}")
    token.delete()


def use(secret: str) -> ApiToken | None:
    token = ApiToken.objects.usable().select_related("user").filter(digest=digest(secret)).first()
    now = timezone.now()
    if token and (token.last_used_at is None or now - token.last_used_at > LAST_USE_PRECISION):
        token.last_used_at = now
        with suppress(OperationalError):  # a full disk must not keep anyone from reading
            ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def user_for_token(token: str) -> User | None:
    found = use(token)
    return found.user if found else None
