"""Every team at a glance."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from django.db import transaction

from jobs import hints
from jobs.accounts import audit
from jobs.accounts.models import Membership, Team, User
from jobs.accounts.permissions import require_admin
from jobs.runs.models import PLACED_STATES, Job, State
from jobs.usage import retention
from jobs.usage.models import Measurement


@dataclass(frozen=True)
class Overview:
    team: Team
    members: int
    running_jobs: int
    queued_jobs: int
    storage_bytes: int | None  # None until it has been measured
    retention_days: int | None
    inherits_retention: bool


def overview(user: User) -> list[Overview]:
    require_admin(user)
    members = Counter(Membership.objects.filter(user__is_active=True).values_list("team", flat=True))
    running = Counter(Job.objects.filter(state__in=PLACED_STATES).values_list("team", flat=True))
    queued = Counter(Job.objects.filter(state=State.QUEUED).values_list("team", flat=True))
    measured = Measurement.last().team_bytes
    rules = retention.rules()
    return [
        Overview(
            team,
            members=members[team.pk],
            running_jobs=running[team.pk],
            queued_jobs=queued[team.pk],
            storage_bytes=sum(measured[str(team.pk)].values()) if str(team.pk) in measured else None,
            retention_days=rules.days_for(team.pk),
            inherits_retention=team.pk not in rules.overrides,
        )
        for team in Team.objects.order_by("name")
    ]


@transaction.atomic
def set_quotas(user: User, team: Team, quotas: Mapping[str, int | None]) -> None:
    """Those of `gpu_quota` and `cpu_quota` that are given."""
    require_admin(user)
    if not quotas:
        return
    Team.objects.filter(pk=team.pk).update(**quotas)
    team.refresh_from_db()
    gpus, cpus = ("any" if quota is None else quota for quota in (team.gpu_quota, team.cpu_quota))
    audit.record(user, "team.quota", team, team, f"GPUs: {gpus}, CPUs: {cpus}")
    hints.send_task(hints.SCHEDULE)
