import time

import pytest
from django.core.exceptions import PermissionDenied

from jobs.runs import actions, attempts, lifecycle
from jobs.runs.models import Job, Replica, State
from jobs.scheduler.queue import schedule
from training.supervisor.spool import ExitRecord


@pytest.fixture
def job(site):
    job = site.submit()
    schedule()
    job.refresh_from_db()
    return job


def finish(job, cause, code):
    attempts.finish(job.replica(), ExitRecord(cause, code, time.time()))
    job.refresh_from_db()
    return job.state, job.reason, job.exit_code


@pytest.mark.parametrize(
    ("cause", "code", "state"),
    [
        ("exit", 0, "succeeded"),
        ("exit", 3, "failed"),
        ("setup", None, "failed"),
        ("time_limit", 0, "failed"),
        ("lost", None, "failed"),
    ],
)
def test_outcomes(job, cause, code, state):
    assert finish(job, cause, code) == (state, cause, code)


def test_a_killed_job_that_exits_0_is_killed_and_holds_its_slot_until_then(site, job):
    actions.kill(site.owner, job)
    assert (job.state, Replica.objects.live().count()) == ("stopping", 1)
    assert finish(job, "stopped", 0) == ("killed", "user", 0)
    assert not Replica.objects.live().exists()


def test_a_job_that_had_ended_before_the_kill_keeps_its_outcome(site, job):
    actions.kill(site.owner, job)
    assert finish(job, "exit", 0) == ("succeeded", "exit", 0)


def test_a_move_from_an_outdated_state_changes_nothing(site, job):
    outdated = Job.objects.get(pk=job.pk)
    actions.kill(site.owner, job)
    assert not lifecycle.move(outdated, State.RUNNING)
    assert [event.state for event in job.events.all()] == ["queued", "starting", "stopping"]


def test_repeating_a_kill_or_an_end_records_nothing_more(site, job):
    for _ in range(2):
        actions.kill(site.owner, job)
    for _ in range(2):
        finish(job, "stopped", 143)
        actions.kill(site.owner, job)
    assert [event.state for event in job.events.all()] == ["queued", "starting", "stopping", "killed"]


def test_a_queued_job_is_killed_at_once_and_never_starts(site):
    job = site.submit()
    actions.kill(site.lead, job)
    schedule()
    assert (job.state, job.reason, job.replica()) == ("killed", "admin", None)


@pytest.mark.parametrize("who", ["teammate", "viewer", "outsider"])
def test_others_cannot_kill(site, job, who):
    with pytest.raises(PermissionDenied):
        actions.kill(getattr(site, who), job)
