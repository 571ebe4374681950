from datetime import UTC, date, datetime

import numpy as np
import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from jobs.runs import attempts
from jobs.runs.models import Attempt, Job
from jobs.scheduler import queue
from jobs.telemetry import columns, store
from jobs.telemetry.models import Series
from jobs.usage import hours
from runyard.errors import SpecError
from training.supervisor.spool import ExitRecord

GPUS = [{"uuid": f"GPU-{n}", "name": "H100", "kind": "h100.80g", "memory_bytes": 80 << 30} for n in range(4)]


def at(day, hour=0, minute=0):
    return datetime(2025, 3, day, hour, minute, tzinfo=UTC)


@pytest.fixture
def ran(site, monkeypatch):
    """Runs a job through the real scheduler, at chosen times. Each GPU comes with 2 CPUs."""
    site.set_hardware(cpus=8, gpus=GPUS)

    def set_clock(time):
        monkeypatch.setattr(timezone, "now", lambda: time)

    def ran(instance, start, end=None, user=None, noticed=None, cause="exit"):
        job = site.submit(user, instance=instance)
        queue.schedule()
        Attempt.objects.filter(job=job).update(created_at=start)
        if end:
            set_clock(noticed or end)
            attempts.finish(job.replica(), ExitRecord(cause, 0 if cause == "exit" else None, end.timestamp()))
        set_clock(at(20, 12))
        return Job.objects.get(pk=job.pk)

    return ran


def total(site, first, last):
    found = hours.usage(site.admin, date(2025, 3, first), date(2025, 3, last)).total
    return found.gpu_hours, found.cpu_hours, found.jobs


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        (1, 31, (2 * 27.5, 4 * 27.5, 1)),
        (10, 10, (2 * 2, 4 * 2, 1)),
        (11, 11, (2 * 24, 4 * 24, 1)),
        (12, 15, (2 * 1.5, 4 * 1.5, 1)),
        (1, 9, (0, 0, 0)),
        (13, 31, (0, 0, 0)),
    ],
)
def test_a_job_is_clipped_to_the_days(site, ran, first, last, expected):
    ran("h100.80g.2", at(10, 22), at(12, 1, 30))
    assert total(site, first, last) == expected


def test_a_job_from_midnight_to_midnight_is_in_one_day_only(site, ran):
    ran("h100.80g.1", at(10), at(11))
    assert [total(site, day, day) for day in (9, 10, 11)] == [(0, 0, 0), (24, 48, 1), (0, 0, 0)]


def test_a_running_job_counts_up_to_now_and_a_queued_one_not_at_all(site, ran):
    ran("h100.80g.4", at(19, 18))
    site.submit()
    assert total(site, 1, 31) == (4 * 18, 8 * 18, 1)
    assert total(site, 19, 19) == (4 * 6, 8 * 6, 1)
    assert total(site, 21, 31) == (0, 0, 0)


def test_the_time_that_the_server_was_down_after_a_jobs_end_is_not_counted(site, ran):
    ran("h100.80g.1", at(10, 8), at(10, 11), noticed=at(15))
    assert (total(site, 1, 31), total(site, 11, 31)) == ((3, 6, 1), (0, 0, 0))


def test_a_job_lost_with_its_machine_counts_up_to_its_last_sample(site, ran):
    job = ran("h100.80g.1", at(10, 8), at(15), cause="lost")
    series = Series.objects.create(
        job=job, attempt=1, replica=0, device="job", name="cpu", source="supervisor"
    )
    for batch, time in enumerate([at(10, 9), at(10, 10, 30)], 1):
        step = time.timestamp() * 1000
        store.append({series: np.array([(step, step, batch, 1.0)], columns.POINT)})
    assert (total(site, 1, 31), total(site, 11, 31)) == ((2.5, 5, 1), (0, 0, 0))


def test_a_job_that_never_came_up_is_a_job_of_no_hours(site, ran):
    ran("h100.80g.1", at(10, 8), at(15), cause="setup")
    assert total(site, 1, 31) == (0, 0, 1)


@pytest.fixture
def busy(site, ran):
    site.owner.memberships.create(team=site.outsider.memberships.get().team, role="member")
    ran("h100.80g.2", at(2, 0), at(2, 3))
    ran("cpu.1", at(3, 0), at(3, 10))
    ran("h100.80g.1", at(4, 0), at(4, 0, 30), user=site.teammate)
    ran("h100.80g.4", at(5, 0), at(5, 2), user=site.outsider)
    Job.objects.filter(pk=ran("h100.80g.1", at(6, 0), at(6, 1)).pk).update(
        team=site.outsider.memberships.get().team
    )


def rows(usage, by):
    return [(row.team, row.user, row.gpu_hours, row.cpu_hours, row.jobs) for row in usage.by(by)]


def test_by_team_by_user_and_by_both(site, busy):
    usage = hours.usage(site.admin)
    assert (usage.since, usage.until) == (date(2025, 2, 19), date(2025, 3, 20))
    assert rows(usage, "team") == [("other", None, 9, 18, 2), ("default", None, 6.5, 23, 3)]
    assert rows(usage, "user") == [
        (None, "outsider", 8, 16, 1),
        (None, "owner", 7, 24, 3),
        (None, "teammate", 0.5, 1, 1),
    ]
    assert rows(usage, "both")[1:3] == [("default", "owner", 6, 22, 2), ("other", "owner", 1, 2, 1)]


def test_a_teams_admin_sees_that_team_alone(site, busy):
    assert rows(hours.usage(site.lead), "user") == [(None, "owner", 6, 22, 2), (None, "teammate", 0.5, 1, 1)]
    for user, team in [(site.owner, None), (site.viewer, site.team), (site.outsider, site.team)]:
        with pytest.raises(PermissionDenied):
            hours.usage(user, team=team)


def test_any_days_of_the_calendar_in_the_right_order(site, busy):
    assert hours.usage(site.admin, date.min, date.max).total.jobs == 5
    assert hours.usage(site.admin, None, date.min).total.jobs == 0
    with pytest.raises(SpecError, match="is after the last day"):
        total(site, 2, 1)
