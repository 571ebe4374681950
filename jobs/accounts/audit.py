"""Who did what. An action records itself in the transaction that does the work."""

import re
from datetime import datetime

from django.db.models import Q

from jobs.accounts.models import AuditEntry, AuditEntryQuerySet, Team, User


def record(
    user: User | None, action: str, subject: object, team: Team | None = None, detail: str = ""
) -> None:
    """`action` is `noun.verb`, as in `job.kill`. No user means Runyard itself."""
    AuditEntry.objects.create(user=user, action=action, subject=str(subject), team=team, detail=detail)


def search(
    viewer: User,
    *,
    team: str = "",
    user: str = "",
    action: str = "",
    search: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
) -> AuditEntryQuerySet:
    """What `viewer` may see, newest first. `action` may also be a noun, or a verb's first word."""
    conditions = [
        (team, Q(team__name=team)),
        (user, Q(user__username=user)),
        (action, Q(action__regex=rf"(^|\.){re.escape(action)}($|[^a-z])")),
        (search, Q(subject__icontains=search) | Q(detail__icontains=search)),
        (since, Q(time__gte=since)),
        (until, Q(time__lt=until)),
    ]
    entries = AuditEntry.objects.visible_to(viewer).select_related("user", "team")
    return entries.filter(*(condition for given, condition in conditions if given))
