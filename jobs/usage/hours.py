"""GPU-hours and CPU-hours, from what each replica held and for how long."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import F, Max, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from jobs.accounts.models import Team, User
from jobs.runs.models import Job, Replica
from jobs.telemetry.models import Series
from runyard.errors import SpecError

GROUPINGS = {"team": ("team",), "user": ("user",), "both": ("team", "user")}
DEFAULT_DAYS = 30
HOUR = timedelta(hours=1)


@dataclass
class Hours:
    team: str | None = None
    user: str | None = None
    gpu_hours: float = 0.0
    cpu_hours: float = 0.0
    job_ids: set[int] = field(default_factory=set)

    @property
    def jobs(self) -> int:
        return len(self.job_ids)

    def add(self, other: "Hours") -> None:
        self.gpu_hours += other.gpu_hours
        self.cpu_hours += other.cpu_hours
        self.job_ids |= other.job_ids


@dataclass(frozen=True)
class Usage:
    since: date
    until: date
    members: list[Hours]  # one for each user in each team

    @property
    def total(self) -> Hours:
        total = Hours()
        for member in self.members:
            total.add(member)
        return total

    def by(self, grouping: str) -> list[Hours]:
        """The heaviest first."""
        groups: dict[tuple[str, ...], Hours] = {}
        for member in self.members:
            names = {key: getattr(member, key) for key in GROUPINGS[grouping]}
            groups.setdefault(tuple(names.values()), Hours(**names)).add(member)
        return sorted(groups.values(), key=lambda row: (-row.gpu_hours, -row.cpu_hours, row.team, row.user))


def check_access(user: User, team: Team | None = None) -> None:
    managed = Team.objects.managed_by(user)
    if not user.is_superuser and not (managed.filter(pk=team.pk) if team else managed).exists():
        raise PermissionDenied("Only a team's admins can see its usage.")


def usage(
    user: User, since: date | None = None, until: date | None = None, team: Team | None = None
) -> Usage:
    """Of the teams that the user is an admin of. Both days are included, and begin at midnight UTC."""
    check_access(user, team)
    teams = Team.objects.filter(pk=team.pk) if team else Team.objects.managed_by(user)
    now = timezone.now()
    until = until or now.date()
    since = since or date.fromordinal(max(until.toordinal() - DEFAULT_DAYS + 1, 1))
    if since > until:
        raise SpecError({"since": f"{since} is after the last day, {until}."})
    start = datetime.combine(since, time.min, UTC)
    end = now if until >= now.date() else datetime.combine(until + timedelta(days=1), time.min, UTC)

    members: dict[tuple[str, str], Hours] = defaultdict(Hours)
    for held in _replicas(teams, start, end):
        held_until = _held_until(held, end)
        if held["placed_at"] < start and held_until <= start:
            continue
        hours = max((held_until - max(held["placed_at"], start)) / HOUR, 0.0)
        member = members[held["team"], held["user"]]
        member.team, member.user = held["team"], held["user"]
        member.add(Hours(None, None, len(held["gpus"]) * hours, held["cpus"] * hours, {held["job"]}))
    return Usage(since, until, list(members.values()))


def hours_held(job: Job, now: datetime) -> float:
    """By all of its replicas together."""
    held = _as_values(Replica.objects.filter(attempt__job=job))
    return sum((max((_held_until(each, now) - each["placed_at"]) / HOUR, 0.0) for each in held), 0.0)


def _held_until(held: Mapping[str, Any], end: datetime) -> datetime:
    if not held["released_at"]:
        return end
    # A replica is released when the server learns of its end, which may be much later.
    ended_at, exit_code = held["ended_at"], held["exit_code"]  # the job's, for replicas with no record
    if record := held["exit"]:
        ended_at, exit_code = datetime.fromtimestamp(record["time"], UTC), record["exit_code"]
    until = min(held["released_at"], ended_at or end, end)
    if exit_code is None:  # lost: even its end is only when that was noticed
        return min(until, _last_sample(held) or held["placed_at"])
    return until


def _replicas(teams: QuerySet[Team], start: datetime, end: datetime) -> Iterator[Mapping[str, Any]]:
    overlapping = Replica.objects.filter(
        Q(released_at=None) | Q(released_at__gte=start), attempt__created_at__lt=end
    )
    return _as_values(overlapping.filter(attempt__job__team__in=teams))


def _as_values(replicas: QuerySet[Replica]) -> Iterator[Mapping[str, Any]]:
    """Whole jobs would bring their specs along. A wait in an engine's queue holds nothing."""
    return (
        replicas.exclude(node__is_gateway=True, granted_at=None)
        .values(
            *("index", "cpus", "gpus", "released_at", "exit"),
            number=F("attempt__number"),
            placed_at=Coalesce("granted_at", "attempt__created_at"),
            job=F("attempt__job"),
            team=F("attempt__job__team__name"),
            user=F("attempt__job__owner__username"),
            ended_at=F("attempt__job__ended_at"),
            exit_code=F("attempt__job__exit_code"),
        )
        .iterator()
    )


def _last_sample(held: Mapping[str, Any]) -> datetime | None:
    """The last sign of life: a supervisor samples the hardware for as long as it runs."""
    sampled = Series.objects.hardware().filter(job=held["job"], attempt=held["number"], replica=held["index"])
    milliseconds = sampled.aggregate(last=Max("last_time"))["last"]
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if milliseconds else None
