"""Who did what. An action records itself in the transaction that does the work."""

from jobs.accounts.models import AuditEntry, Team, User


def record(
    user: User | None, action: str, subject: object, team: Team | None = None, detail: str = ""
) -> None:
    """`action` is `noun.verb`, as in `job.kill`. No user means Runyard itself."""
    AuditEntry.objects.create(user=user, action=action, subject=str(subject), team=team, detail=detail)
