"""Users who sign in through an OpenID Connect provider."""

import re
import unicodedata
from itertools import count

from django.db import transaction

from jobs.accounts import audit
from jobs.accounts.actions import users
from jobs.accounts.models import Identity, User
from runyard.errors import Conflict


@transaction.atomic
def user_for(issuer: str, subject: str, wanted_name: str) -> User:
    """A first visit makes a new user, in no team. A matching name or email proves nothing."""
    if known := Identity.objects.select_related("user").filter(issuer=issuer, subject=subject).first():
        return known.user
    user = users.draft(_free_username(wanted_name), password=None)
    users.enrol(user, "by single sign-on")
    Identity.objects.create(user=user, issuer=issuer, subject=subject)
    return user


@transaction.atomic
def link(user: User, issuer: str, subject: str) -> None:
    identity, added = Identity.objects.get_or_create(issuer=issuer, subject=subject, defaults={"user": user})
    if identity.user != user:
        raise Conflict(f"That identity already signs in as {identity.user}. A server admin can unlink it.")
    if added:
        audit.record(user, "user.link_identity", user, detail=issuer)


def _free_username(wanted: str) -> str:
    plain = unicodedata.normalize("NFKD", wanted.partition("@")[0]).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^A-Za-z0-9._-]+", "-", plain).strip("._-")[:100] or "user"
    candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in candidates if not users.is_taken(name))
