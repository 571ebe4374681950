import os
import shutil

import pytest
from django.utils import timezone

from jobs.runs.results import delete_results
from jobs.transfers import actions
from runyard.errors import Conflict, SpecError

FILES = {
    "log.txt": b"log",
    "checkpoint-5/config": b"c5",
    "checkpoint-5/weights": b"w5",
    "checkpoint-10/config": b"c10",
    "checkpoint-10/weights": b"w10",
}


@pytest.fixture
def job(worker):
    job = worker.job_with(FILES)
    for step in (5, 10):
        job.checkpoints.create(attempt=1, step=step, path=f"checkpoint-{step}", created_at=timezone.now())
    return job


@pytest.fixture
def to_dataset(worker, job):
    return lambda path="": worker.run(actions.results_to_dataset(worker.site.teammate, job, "data", path))


@pytest.fixture
def to_model(worker, job):
    return lambda **part: actions.results_to_model(worker.site.owner, job, "net", **part)


def test_a_version_does_not_change_when_the_job_writes_on(worker, job, to_dataset):
    (job.results.root / "log.txt").chmod(0o755)
    transfer = to_dataset()
    (job.results.root / "log.txt").write_bytes(b"later")
    version = worker.version(transfer)
    assert worker.files(transfer) == FILES and version.volume.entry("log.txt").executable
    assert (version.owner, version.origin) == (worker.site.teammate, f"results of job {job.pk}")


def test_a_folder_or_a_file_can_be_chosen(worker, to_dataset):
    assert worker.files(to_dataset("./checkpoint-5/")) == {"config": b"c5", "weights": b"w5"}
    assert worker.files(to_dataset("checkpoint-5/config")) == {"config": b"c5"}


@pytest.mark.parametrize(
    ("part", "step"), [({"checkpoint": "latest"}, 10), ({"checkpoint": 5}, 5), ({"path": "checkpoint-5"}, 5)]
)
def test_a_model_version_knows_its_job_and_step(worker, job, to_model, part, step):
    transfer = worker.run(to_model(**part))
    assert worker.files(transfer) == {"config": b"c%d" % step, "weights": b"w%d" % step}
    assert (worker.version(transfer).job_id, worker.version(transfer).step) == (job.pk, step)


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        ({"checkpoint": 7}, "Choose from: 5, 10"),
        ({"checkpoint": 5, "path": "log.txt"}, "not both"),
        ({"path": "nothing"}, "hold no"),
        ({"path": "../results"}, "hold no"),
        ({"path": "n" * 5000}, "hold no"),
    ],
)
def test_a_part_that_is_not_there_is_refused_at_once(to_model, part, reason):
    with pytest.raises(SpecError, match=reason):
        to_model(**part)


def test_links_inside_are_followed_and_special_files_left_out(worker, job, to_dataset):
    (job.results.root / "best").symlink_to("checkpoint-5")
    (job.results.root / "checkpoint-5/log").symlink_to("../log.txt")
    (job.results.root / "checkpoint-5/self").symlink_to(".")
    os.mkfifo(job.results.root / "checkpoint-5/pipe")
    transfer = to_dataset("best")
    assert worker.files(transfer) == {"config": b"c5", "weights": b"w5", "log": b"log"}
    assert '"best/self", "best/pipe"' in transfer.note


def test_a_link_that_leads_outside_makes_no_version(worker, job, to_dataset, tmp_path):
    (tmp_path / "private").write_text("private")
    (job.results.root / "out").symlink_to(tmp_path / "private")
    assert '"out" is a link that leads outside' in worker.refusal(to_dataset())
    with pytest.raises(SpecError, match="hold no"):
        to_dataset("out")


def test_a_file_swapped_for_such_a_link_midway_is_not_read(worker, job, to_dataset, midway, tmp_path):
    (tmp_path / "private").write_text("private")
    (tmp_path / "link").symlink_to(tmp_path / "private")
    midway(lambda: (tmp_path / "link").replace(job.results.root / "log.txt"))
    assert '"log.txt" was deleted' in worker.refusal(to_dataset())
    assert not worker.stored()


@pytest.mark.parametrize(
    "change",
    [
        shutil.rmtree,
        lambda folder: (folder / "config").unlink(),
        lambda folder: (folder / "weights").write_bytes(b"of a later step"),
    ],
    ids=["rotated", "copied-file-deleted", "rewritten"],
)
def test_a_checkpoint_that_changes_midway_makes_no_version(worker, job, to_model, midway, change):
    midway(lambda: change(job.results.root / "checkpoint-10"))
    assert "deleted" in worker.refusal(worker.run(to_model(checkpoint="latest")))
    assert not worker.stored()


def test_a_checkpoint_half_removed_while_queued_makes_no_version(worker, job, to_model):
    transfer = to_model(checkpoint=5)
    (job.results.root / "checkpoint-5/weights").unlink()
    assert 'changed or deleted "checkpoint-5"' in worker.refusal(worker.run(transfer))


def test_a_log_that_grows_is_copied_as_far_as_it_went(worker, job, to_dataset, midway):
    with (job.results.root / "log.txt").open("ab", buffering=0) as log:
        midway(lambda: log.write(b" and more"))
        assert worker.files(to_dataset("log.txt")) == {"log.txt": b"log"}


def test_results_stay_until_their_transfer_has_ended(worker, job, to_model):
    transfer = to_model(checkpoint=5)
    with pytest.raises(Conflict, match=f"Transfer {transfer.pk} is reading the results"):
        delete_results(None, job)
    assert worker.run(transfer).state == "succeeded"
    delete_results(None, job)
    with pytest.raises(Conflict, match="were deleted"):
        to_model(checkpoint=5)
