"""How long results are kept after their job has ended, and the deletion of those that are older."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from jobs import hints
from jobs.accounts import audit
from jobs.accounts.models import Team, User
from jobs.accounts.permissions import require_admin
from jobs.runs.models import FINAL_STATES, Job, JobQuerySet
from jobs.runs.results import delete_results
from jobs.storage.models import Lease
from jobs.usage.models import Measurement, RetentionRule
from runyard.errors import Conflict, SpecError
from runyard.units import count_of

MAX_DAYS = 36_500
MAX_LISTED = 100


@dataclass(frozen=True)
class Rules:
    """Days, where None is for ever."""

    default: int | None
    overrides: dict[int, int | None]  # by the team's id

    def days_for(self, team_id: int) -> int | None:
        return self.overrides.get(team_id, self.default)


@dataclass(frozen=True)
class Expired:
    job: Job
    size: int | None  # as last measured
    held: bool


@dataclass(frozen=True)
class Preview:
    count: int
    held: int
    size: int
    oldest: list[Expired]


def rules() -> Rules:
    days = {rule.team_id: rule.days for rule in RetentionRule.objects.all()}
    return Rules(days.get(None), {team_id: days[team_id] for team_id in days if team_id})


def expires_at(job: Job) -> datetime | None:
    """From when the job's results may be deleted. None if they are kept, or are gone already."""
    if job.ended_at is None or job.results_deleted_at:
        return None
    days = rules().days_for(job.team_id)
    return None if days is None else job.ended_at + timedelta(days=days)


def preview(user: User, team: Team | None, days: int | None, inherit: bool = False) -> Preview:
    """What `set_rule` with the same arguments would delete now, in the teams that the rule governs."""
    require_admin(user)
    _check(team, days, inherit)
    current = rules()
    teams = [team] if team else list(Team.objects.exclude(pk__in=current.overrides))
    jobs = _older_than(current.default if inherit else days, [each.pk for each in teams])
    sizes = Measurement.last().result_bytes
    held_names = set(Lease.objects.filter(released=False).values_list("name", flat=True))
    ids = list(jobs.values_list("pk", flat=True))
    return Preview(
        count=len(ids),
        held=sum(Job(pk=job_id).lease_name in held_names for job_id in ids),
        size=sum(sizes.get(str(job_id), 0) for job_id in ids),
        oldest=[
            Expired(job, sizes.get(str(job.pk)), job.lease_name in held_names)
            for job in jobs.with_names()[:MAX_LISTED]
        ],
    )


@transaction.atomic
def set_rule(user: User, team: Team | None, days: int | None, inherit: bool = False) -> None:
    """No team means the server's default, and no days for ever. With `inherit` a team follows the default."""
    require_admin(user)
    _check(team, days, inherit)
    if inherit:
        RetentionRule.objects.filter(team=team).delete()
    else:
        RetentionRule.objects.update_or_create(team=team, defaults={"days": days})
    detail = "the server's default" if inherit else in_words(days)
    audit.record(user, "retention.set", team or "the server's default", team, detail)
    hints.send_task(hints.EXPIRE_RESULTS)


def expire_results() -> None:
    current = rules()
    for team_id in Team.objects.values_list("pk", flat=True):
        for job_id in list(_older_than(current.days_for(team_id), [team_id]).values_list("pk", flat=True)):
            # What a job still mounts waits for a later pass.
            with suppress(Conflict), transaction.atomic():
                # Read anew, so that taking a rule back stops a pass that is under way.
                days = rules().days_for(team_id)
                if job := _older_than(days, [team_id]).filter(pk=job_id).first():
                    delete_results(None, job, f"The team keeps results for {in_words(days)}.")


def in_words(days: int | None) -> str:
    return "for ever" if days is None else count_of(days, "day")


def _older_than(days: int | None, team_ids: Iterable[int]) -> JobQuerySet:
    if days is None:
        return Job.objects.none()
    kept = Job.objects.filter(team__in=team_ids, state__in=FINAL_STATES, results_deleted_at=None)
    return kept.filter(ended_at__lte=timezone.now() - timedelta(days=days)).order_by("ended_at", "id")


def _check(team: Team | None, days: int | None, inherit: bool) -> None:
    if inherit and team is None:
        raise SpecError({"team": "Name the team that is to follow the server's default."})
    if inherit and days is not None:
        raise SpecError({"days": "A team that follows the server's default has no days of its own."})
    if days is not None and not 1 <= days <= MAX_DAYS:
        raise SpecError({"days": f"Give 1 to {MAX_DAYS:,} days, or keep results for ever."})
