import time

import pytest
from django.core.exceptions import PermissionDenied

from jobs.compute import exposure
from jobs.runs import attempts, lifecycle, tensorboard
from jobs.runs.models import Job
from jobs.runs.results import delete_results
from jobs.scheduler import entry
from jobs.scheduler.queue import schedule
from runyard.errors import Conflict
from training.supervisor.spool import ExitRecord


def test_it_starts_on_a_full_machine_and_takes_nothing_from_the_queue(site):
    training, waiting = site.submit(instance="cpu.4"), site.submit(instance="cpu.4")
    board = tensorboard.open_on(site.teammate, training)
    schedule()
    assert set(Job.objects.filter(state="starting")) == {training, board}
    attempts.finish(training.replica(), ExitRecord("exit", 0, time.time()))
    schedule()
    assert set(Job.objects.filter(state="starting")) == {waiting, board}


def test_each_user_has_one_on_a_job_until_it_goes_idle(site):
    job = site.submit()
    board = tensorboard.open_on(site.owner, job)
    assert tensorboard.open_on(site.owner, job) == board != tensorboard.open_on(site.teammate, job)
    schedule()
    attempts.finish(board.replica(), ExitRecord("idle", 143, time.time()))
    board.refresh_from_db()
    assert (board.state, board.reason) == ("killed", "idle")
    assert tensorboard.open_on(site.owner, job) != board


def test_one_too_many_closes_the_oldest(site):
    boards = [tensorboard.open_on(site.owner, site.submit()) for _ in range(tensorboard.MAX_PER_USER + 1)]
    assert list(Job.objects.filter(state="killed")) == boards[:1]


def test_a_viewer_and_deleted_results_are_refused(site):
    job = site.submit()
    with pytest.raises(PermissionDenied):
        tensorboard.open_on(site.viewer, job)
    lifecycle.move(job, "killed")
    delete_results(site.owner, job)
    with pytest.raises(Conflict, match=r"TensorBoard cannot start\. The results of job \d+ were deleted"):
        tensorboard.open_on(site.owner, job)


def test_it_is_no_way_round_the_queue(site):
    with pytest.raises(Conflict, match="only serves TensorBoard"):
        entry.enter(site.owner, tensorboard.open_on(site.owner, site.submit()), ["python"])


def test_where_ports_are_refused_the_advice_can_be_followed(site):
    job = site.submit()
    exposure.allow_open_ports(site.admin, job.cluster, False)
    with pytest.raises(Conflict, match="Download the results, or ask an admin to allow open ports"):
        tensorboard.open_on(site.owner, job)
