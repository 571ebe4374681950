"""One-time sign-in links."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from jobs.accounts.models import SignInLink, User, digest

SIGN_IN_LINK_LIFETIME = timedelta(hours=24)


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
