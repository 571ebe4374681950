"""With a store that, like a bucket, takes one file at a time."""

import json

import pytest

from tests.support.trees import read_tree, write_tree
from training.engine.console import UserError
from training.engine.run_archive import RunArchive
from training.engine.stores.base import Outage, Store
from training.engine.stores.local import LocalStore


class Bucket(LocalStore):
    put_folder = Store.put_folder

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.refusals, self.taken = [], []

    def put(self, source, name):
        if self.refusals and name.endswith(self.refusals[0]):
            raise self.error(self.refusals.pop(0), "it is down", Outage)
        self.taken.append(name)
        super().put(source, name)


@pytest.fixture
def bucket(tmp_path):
    return Bucket(str(tmp_path / "bucket"), "save_folder")


@pytest.fixture
def run(tmp_path, bucket):
    """Begins a run, and returns its archive and a checkpoint that it has not added yet."""
    archives = []

    def run(name, start=0, continues_it=False, weights=b"w"):
        (tmp_path / name).mkdir(exist_ok=True)
        archives.append(RunArchive(bucket, tmp_path / name, start, continues_it))
        files = {
            "checkpoint.json": json.dumps({}).encode(),
            "config.json": b"{}",
            "model.safetensors": weights,
        }
        return archives[-1], write_tree(
            tmp_path / name / "checkpoint-5", files | {"optimizer.safetensors": b"o"}
        )

    yield run
    for archive in archives:
        archive.close()


def test_a_store_that_keeps_taking_files_between_faults_is_waited_for_and_gets_each_once(run, bucket):
    archive, checkpoint = run("a")
    bucket.refusals = ["model.safetensors", "optimizer.safetensors", "checkpoint.json"]
    archive.add(checkpoint)
    archive.finish(patience=0.01)
    assert len(bucket.taken) == len(set(bucket.taken)) == 7 and not archive.still_needs(checkpoint)


def test_a_checkpoint_that_is_half_replaced_does_not_look_whole(run, bucket, tmp_path):
    archive, checkpoint = run("a")
    archive.add(checkpoint)
    archive.finish(1)
    archive, checkpoint = run("a", weights=b"x")
    bucket.refusals = ["optimizer.safetensors"] * 100
    archive.add(checkpoint)
    with pytest.raises(UserError, match="Not sent"):
        archive.finish(0)
    stored = read_tree(tmp_path / "bucket/checkpoints/checkpoint-5")
    assert stored["model.safetensors"] == b"x" and "checkpoint.json" not in stored


def test_only_one_run_writes_to_a_folder(run):
    (earlier, its_checkpoint), (later, checkpoint) = run("a"), run("b")
    with pytest.raises(UserError, match="has taken the folder"):
        earlier.add(its_checkpoint)
        earlier.finish(3600)
    later.add(checkpoint)
    later.finish(1)
    for name, start, continues_it in [("a", 5, False), ("unrelated", 9, False), ("behind", 4, True)]:
        with pytest.raises(UserError, match="another run's checkpoints"):
            run(name, start, continues_it)
    run("heir", 5, True)


def test_a_checkpoint_that_was_deleted_does_not_hold_up_later_ones(run, bucket, tmp_path):
    archive, checkpoint = run("a")
    archive.add(checkpoint.with_name("checkpoint-4"))
    archive.add(checkpoint)
    archive.finish(0)
    assert (tmp_path / "bucket/checkpoints/checkpoint-5/checkpoint.json").exists()
