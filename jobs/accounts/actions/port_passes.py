"""Tickets and passes, which carry a dashboard session over to the origin of one port of one job."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from jobs.accounts.models import PortPass, digest

TICKET_LIFETIME = timedelta(minutes=1)


@transaction.atomic
def issue_ticket(session_key: str, origin: str, browser_digest: str) -> str:
    now, ticket = timezone.now(), secrets.token_urlsafe(32)
    PortPass.objects.filter(Q(ticket_expires_at__lte=now) | Q(session__expire_date__lte=now)).delete()
    PortPass.objects.create(
        session_id=session_key,
        origin=origin,
        digest=digest(ticket),
        browser_digest=browser_digest,
        ticket_expires_at=now + TICKET_LIFETIME,
    )
    return ticket


def redeem(ticket: str, origin: str, browser_secrets: Sequence[str]) -> str | None:
    """Returns the pass. One conditional update, so a ticket works once."""
    secret = secrets.token_urlsafe(32)
    tickets = PortPass.objects.filter(
        digest=digest(ticket),
        origin=origin,
        browser_digest__in=[digest(one) for one in browser_secrets],
        ticket_expires_at__gt=timezone.now(),
    )
    return secret if tickets.update(digest=digest(secret), ticket_expires_at=None) else None


def session_key_for(passes: Sequence[str], origin: str) -> str | None:
    found = PortPass.objects.filter(digest__in=[digest(one) for one in passes], origin=origin)
    return found.filter(ticket_expires_at=None).values_list("session_id", flat=True).first()
