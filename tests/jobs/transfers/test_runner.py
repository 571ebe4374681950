"""Lost and doubled messages, crashes, cancelling and retrying."""

from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import hints, tasks
from jobs.accounts.models import Membership
from jobs.scheduler import reconcile
from jobs.storage.actions import datasets
from jobs.storage.models import DatasetVersion, Upload
from jobs.transfers import actions, claims, lifecycle, progress, runner
from jobs.transfers.models import Transfer
from runyard.errors import Conflict

FILES = {"a": b"a", "b": b"b"}


@pytest.fixture
def transfer(worker, monkeypatch):
    monkeypatch.setattr(progress, "SAVE_SECONDS", 0)
    return actions.results_to_dataset(worker.site.owner, worker.job_with(FILES), "data")


def crash(*_):
    raise SystemExit


def asked_for_by_reconcile(site):
    site.sent.clear()
    reconcile.reconcile()
    return site.sent.count((hints.TRANSFER,))


def test_a_lost_message_is_made_up_for_unless_someone_is_at_work(worker, transfer):
    assert asked_for_by_reconcile(worker.site) == 1
    with claims.claim(transfer.pk):
        assert asked_for_by_reconcile(worker.site) == 0
        assert worker.run(transfer).state == "queued"
    assert worker.run(transfer).state == "succeeded"
    assert asked_for_by_reconcile(worker.site) == 0


def test_a_doubled_message_makes_one_version(worker, transfer, midway):
    midway(tasks.transfer)
    worker.run(transfer)
    assert worker.files(worker.run(transfer)) == FILES and DatasetVersion.objects.count() == 1


def test_the_rest_wait_while_every_thread_is_busy(worker, transfer, monkeypatch, midway):
    monkeypatch.setattr(runner, "MAX_AT_ONCE", 1)
    monkeypatch.setattr(runner, "_slots", runner.threading.BoundedSemaphore(1))
    second, seen = actions.results_to_dataset(worker.site.owner, transfer.job, "data"), []
    midway(lambda: seen.extend([worker.run(second).state, asked_for_by_reconcile(worker.site)]))
    assert (worker.run(second).result["version"], seen) == (2, ["queued", 0])


@pytest.mark.parametrize("moment", ["copying", "before the version", "after the version"])
def test_a_crash_at_any_moment_ends_in_one_whole_version(worker, transfer, midway, monkeypatch, moment):
    with monkeypatch.context() as crashing, pytest.raises(SystemExit):
        if moment == "copying":
            midway(crash)
        elif moment == "before the version":
            crashing.setattr(datasets, "finish_upload", crash)
        else:
            crashing.setattr(lifecycle, "succeed", crash)
        tasks.transfer()
    assert asked_for_by_reconcile(worker.site) == 1
    assert worker.files(worker.run(transfer)) == FILES
    assert (DatasetVersion.objects.count(), Upload.objects.count(), len(worker.stored())) == (1, 0, 2)


@pytest.mark.parametrize("running", [False, True])
def test_a_cancelled_transfer_leaves_nothing_and_can_be_retried(worker, transfer, midway, running):
    def cancel():
        actions.cancel(worker.site.owner, transfer)

    midway(cancel) if running else cancel()
    assert (worker.run(transfer).state, transfer.error) == ("cancelled", "")
    assert not (DatasetVersion.objects.exists() or Upload.objects.exists() or worker.stored())
    actions.retry(worker.site.owner, transfer)
    assert worker.files(worker.run(transfer)) == FILES


def test_a_cancel_just_before_the_download_leaves_no_folder(worker, web, monkeypatch):
    transfer, begin = (
        actions.import_dataset(worker.site.owner, "data", web.put("/a", b"a")),
        progress.Progress.begin,
    )

    def begin_then_cancel(self, stage, *totals):
        begin(self, stage, *totals)
        if stage == "downloading":
            actions.cancel(worker.site.owner, transfer)

    monkeypatch.setattr(progress.Progress, "begin", begin_then_cancel)
    assert worker.run(transfer).state == "cancelled"
    assert not list(transfer.scratch.parent.iterdir())


def test_a_retry_is_not_ended_by_the_run_that_was_cancelled(worker, transfer, midway):
    def cancel_and_retry():
        actions.cancel(worker.site.owner, transfer)
        actions.retry(worker.site.owner, transfer)
        raise OSError("the folder is gone")

    midway(cancel_and_retry)
    assert worker.files(worker.run(transfer)) == FILES


def test_it_is_too_late_to_cancel_once_the_version_is_being_made(worker, transfer, monkeypatch):
    finish = datasets.finish_upload

    def cancel_first(*arguments):
        actions.cancel(worker.site.owner, transfer)
        return finish(*arguments)

    monkeypatch.setattr(datasets, "finish_upload", cancel_first)
    assert worker.files(worker.run(transfer)) == FILES
    with pytest.raises(Conflict, match="Only a failed or cancelled"):
        actions.retry(worker.site.owner, transfer)


def test_a_bug_fails_the_transfer_and_is_logged(worker, transfer, midway, caplog):
    midway(lambda: 1 / 0)
    assert "unexpected ZeroDivisionError" in worker.refusal(worker.run(transfer))
    assert "division by zero" in caplog.text


def test_someone_who_has_left_the_team_makes_no_version(worker, transfer):
    Membership.objects.filter(user=worker.site.owner).delete()
    assert "owner is no longer a member" in worker.refusal(worker.run(transfer))


def test_what_is_kept_for_a_retry_goes_after_a_week(worker, web):
    transfer = worker.imports(web.put("/a", b"abc", cuts=[1, 0, 0]) + "?signature=hush")
    lifecycle.forget_old_leftovers()
    worker.run(transfer)
    assert len(worker.stored()) == 2
    Transfer.objects.update(ended_at=timezone.now() - timedelta(days=8))
    reconcile.tidy()
    worker.run(transfer)
    assert not worker.stored()
    with pytest.raises(Conflict, match="no longer kept"):
        actions.retry(worker.site.owner, transfer)
