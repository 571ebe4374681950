"""Real supervisors, with every message under the test's control."""

from datetime import timedelta

import pytest

from jobs import hints, home, tasks
from jobs.accounts.models import User
from jobs.executors.base import Phase, Status
from jobs.runs import actions
from jobs.runs.models import Replica
from jobs.scheduler import reconcile
from tests.support.waiting import wait_for


def reconciled_to_its_end(job):
    def ended():
        reconcile.reconcile()
        job.refresh_from_db()
        return job.has_ended

    wait_for(ended)
    return job.state


def starts(job):
    marks = job.results.root / "starts"
    return len(marks.read_text()) if marks.exists() else 0


@pytest.fixture
def job(site):
    job = site.submit(command="printf x >> starts")
    tasks.schedule()
    return job


def test_a_job_runs_although_every_message_is_lost(site, monkeypatch):
    monkeypatch.setattr(reconcile, "LAUNCH_PATIENCE", timedelta(0))
    job = site.submit(command="printf x >> starts")
    assert (reconciled_to_its_end(job), starts(job)) == ("succeeded", 1)


@pytest.mark.parametrize(
    ("lose_access", "cause"),
    [
        (lambda owner: owner.memberships.all().delete(), "owner is no longer a member"),
        (lambda owner: owner.memberships.update(role="viewer"), "owner is no longer a member"),
        (lambda owner: User.objects.filter(pk=owner.pk).update(is_active=False), "owner is deactivated"),
    ],
)
def test_a_waiting_job_does_not_start_once_its_owner_has_lost_access(site, job, lose_access, cause):
    lose_access(site.owner)
    tasks.launch(job.replica().pk)
    assert (reconciled_to_its_end(job), job.reason, starts(job)) == ("failed", "setup", 0)
    assert cause in job.message


def test_a_kill_works_although_its_message_is_lost(site):
    job = site.submit(command="sleep 600")
    tasks.schedule()
    tasks.launch(job.replica().pk)
    actions.kill(site.owner, job)
    assert reconciled_to_its_end(job) == "killed"


def test_a_launch_message_that_arrives_again_and_again_starts_the_job_once(job):
    for _ in range(3):
        tasks.launch(job.replica().pk)
    assert reconciled_to_its_end(job) == "succeeded"
    tasks.launch(job.replica().pk)
    assert starts(job) == 1


def test_a_launch_message_that_arrives_after_a_kill_starts_nothing(site, job):
    actions.kill(site.owner, job)
    tasks.launch(job.replica().pk)
    assert (reconciled_to_its_end(job), starts(job), job.exit_code) == ("killed", 0, None)


def test_no_answer_from_the_backend_marks_the_job_stale_and_not_failed(job, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(reconcile.dispatch, "poll", lambda replicas: [(replicas[0], Status(Phase.UNKNOWN))])
        reconcile.follow([job.replica()])
    job.refresh_from_db()
    assert (job.state, bool(job.stale_since)) == ("starting", True)
    tasks.launch(job.replica().pk)
    assert (reconciled_to_its_end(job), job.stale_since) == ("succeeded", None)


def test_a_job_that_cannot_be_described_fails_and_frees_its_slot(site, job):
    (home.current().root / "caches").write_text("in the way")
    tasks.launch(job.replica().pk)
    assert (reconciled_to_its_end(job), job.reason) == ("failed", "setup")
    assert "caches" in job.message
    assert not Replica.objects.live().exists()


@pytest.mark.parametrize("claim", [b"\0" * 16, b"\xff" * 16, b""])
def test_a_spool_damaged_by_a_power_cut_ends_its_job(job, claim):
    spool = job.replica().spool
    spool.folder.mkdir(parents=True)
    for path in (spool.claim, spool.exit, spool.supervisor_pid, spool.screen, spool.events, spool.log):
        path.write_bytes(claim)
    assert (reconciled_to_its_end(job), job.reason) == ("failed", "lost")


def test_a_clean_up_whose_message_was_lost_is_made_up_for(site, job):
    replica = job.replica()
    tasks.launch(replica.pk)
    reconciled_to_its_end(job)
    site.sent.clear()
    reconcile.tidy()
    assert {(hints.CLEAN_UP, replica.pk), (hints.PURGE,)} <= set(site.sent)
    tasks.clean_up(replica.pk)
    assert (replica.spool.scratch.exists(), replica.spool.events.exists()) == (False, False)
    assert not Replica.objects.uncleaned().exists()
