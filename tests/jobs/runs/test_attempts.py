import time
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.runs import actions, attempts, fencing, lifecycle
from jobs.runs.models import Job
from jobs.scheduler.queue import schedule
from jobs.scheduler.standing import standing_of
from jobs.usage.hours import hours_held
from runyard.errors import Conflict
from tests.support.trees import read_tree, write_tree
from training.supervisor.spool import ExitRecord


def started(site, **spec):
    job = site.submit(**spec)
    schedule()
    job.refresh_from_db()
    return job


def end(job, cause="exit", code=0, index=0, ago=0):
    attempts.finish(job.replica(index), ExitRecord(cause, code, time.time() - ago))
    job.refresh_from_db()
    return job.state, job.reason


def test_retries_back_off_and_run_out(site):
    job, pauses = started(site, retries=2), []
    for _ in range(2):
        assert end(job, code=1) == ("queued", "exit")
        pauses.append(round((job.not_before - timezone.now()).total_seconds(), -1))
        schedule()
        assert (standing_of(job).blocker, standing_of(job).estimated_start) == ("back_off", job.not_before)
        Job.objects.update(not_before=timezone.now())
        schedule()
    assert (pauses, end(job, code=1), job.attempts.count()) == ([10, 20], ("failed", "exit"), 3)


def test_a_killed_job_is_not_retried_even_if_it_failed_by_itself_just_then(site):
    job = started(site, retries=2)
    actions.kill(site.owner, job)
    assert end(job, code=1) == ("failed", "exit")


@pytest.mark.parametrize(
    ("steps", "cause", "outcome"),
    [
        ([actions.preempt], "stopped", ("paused", "preempted")),
        ([actions.preempt], "exit", ("succeeded", "exit")),
        ([actions.preempt, actions.resume], "stopped", ("queued", "preempted")),
        ([actions.preempt, actions.kill], "stopped", ("killed", "user")),
        ([actions.preempt], "time_limit", ("failed", "time_limit")),
    ],
)
def test_what_is_asked_of_a_job_that_is_being_preempted(site, steps, cause, outcome):
    job = started(site, preempt="resumable")
    for step in steps:
        step(site.owner, job)
    assert end(job, cause) == outcome


def test_a_runonce_job_is_never_preempted(site):
    job = started(site, instance="cpu.4", priority="low")
    urgent = started(site, priority="high")
    with pytest.raises(Conflict, match="runonce"):
        actions.preempt(site.owner, job)
    assert (job.state, urgent.state) == ("starting", "queued")


def test_the_replica_that_failed_first_is_named_whichever_is_heard_first(site):
    job = started(site, replicas=3)
    assert end(job, code=1, index=0) == ("stopping", "exit")
    end(job, code=9, index=2, ago=1)
    assert end(job, "stopped", 143, index=1) == ("failed", "exit")
    assert (job.exit_code, job.message) == (9, "Replica 2: The job exited with code 9. Replica 0 failed too.")


def test_a_job_that_is_lost_again_and_again_fails_in_the_end(site):
    job, states = started(site, preempt="resumable"), []
    for _ in range(4):
        states.append(end(job, "lost", None)[0])
        schedule()
    assert states == ["queued"] * 3 + ["failed"]


def test_the_time_between_attempts_is_neither_runtime_nor_usage(site):
    job, hour_ago = started(site, preempt="resumable"), timezone.now() - timedelta(hours=1)
    job.attempts.update(created_at=hour_ago)
    lifecycle.note_start(job.replica(), hour_ago)
    actions.preempt(site.owner, job)
    end(job, "stopped", 143, ago=1800)
    assert (round(job.used_runtime, -1), round(hours_held(job, timezone.now()), 2)) == (1800, 0.5)


def test_cutting_off_the_results_keeps_all_of_them_also_after_a_crash_halfway(site):
    job, files = site.submit(), {"a": b"1", "deep/b": b"2"}
    root = write_tree(job.results.root, files)
    root.rename(old := root.with_name("results.attempt-1"))
    root.mkdir()
    (old / "a").rename(root / "a")
    (old / "a").write_text("written since by the old attempt")
    fencing.cut_off(root, 1)
    assert (read_tree(root), old.exists()) == (files, False)


def test_a_job_that_ran_through_and_lost_its_outputs_is_not_run_again(site):
    assert end(started(site, preempt="restartable"), "lost", 0) == ("failed", "lost")
