import os

import pytest

from training.supervisor.checkpoints import Checkpoints
from training.supervisor.launch import Launch, Mount


class Results:
    def __init__(self, folder, events):
        self.folder, self.events = folder, events
        results = Mount(str(folder), "/results", True, "RUNYARD_RESULTS")
        launch = Launch(1, "test", 1, 0, results, "/results/run", "", 0, isolation="namespaces")
        self.checkpoints = Checkpoints(launch, events)

    def write(self, path, text="weights"):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def scan(self, **how):
        for _ in range(2):
            self.checkpoints.scan(**how)
        return [(event["step"], event["path"]) for event in self.events.of("checkpoint")]


@pytest.fixture
def results(tmp_path, events):
    return Results(tmp_path / "results", events)


def test_a_trainer_checkpoint_counts_once_its_state_file_is_whole(results):
    results.write("a/b/checkpoint-100/trainer_state.json", '{"global_step": 100}')
    results.write("a/b/checkpoint-200/model.safetensors")
    results.write("a/b/checkpoint-300/trainer_state.json", '{"log_history": [{}')
    assert results.scan(ended=True, succeeded=True) == [(100, "a/b/checkpoint-100")]
    results.write("a/b/checkpoint-200/trainer_state.json", "{}")
    assert results.scan() == [(100, "a/b/checkpoint-100"), (200, "a/b/checkpoint-200")]


def test_a_distributed_checkpoint_counts_once_it_has_its_metadata(results):
    results.write("checkpoint-1/__0_0.distcp")
    assert results.scan(ended=True, succeeded=True) == []
    results.write("checkpoint-1/.metadata")
    assert results.scan() == [(1, "checkpoint-1")]


def test_another_writers_checkpoint_counts_once_the_writer_has_moved_on(results):
    results.write("checkpoint-9/model.pt")
    assert results.scan() == []
    results.write("checkpoint-10/model.pt")
    assert results.scan() == results.scan(ended=True) == [(9, "checkpoint-9")]
    assert results.scan(ended=True, succeeded=True) == [(9, "checkpoint-9"), (10, "checkpoint-10")]


def test_what_an_earlier_attempt_left_half_written_never_counts(results):
    results.write("checkpoint-200/model.pt")
    for path in ("checkpoint-200/model.pt", "checkpoint-200"):
        os.utime(results.folder / path, (1, 1))
    results.write("checkpoint-300/model.pt")
    assert results.scan(ended=True, succeeded=True) == [(300, "checkpoint-300")]


def test_hidden_empty_unfinished_and_linked_folders_never_count(results, tmp_path):
    results.write(".draft/checkpoint-1/trainer_state.json", "{}")
    results.write("checkpoint-2/model.pt.tmp")
    (results.folder / "checkpoint-3").mkdir()
    (results.folder / "checkpoint-4").symlink_to(results.folder / ".draft/checkpoint-1")
    assert results.scan(ended=True, succeeded=True) == []


def test_announcements_count_once_and_are_relative_only_inside_the_results(results):
    results.write("checkpoint-5/trainer_state.json", "{}")
    for path, step in [
        ("/results/checkpoint-5", 5),
        ("last.pt", 6),
        ("last.pt", 7),
        ("/results/../work/x", 8),
    ] * 2:
        results.checkpoints.announce(path, step, 1.0)
    assert results.scan() == [(5, "checkpoint-5"), (6, "run/last.pt"), (7, "run/last.pt"), (8, "/work/x")]


def test_a_real_job_reports_both_kinds(each_mode):
    replica = each_mode.python(
        "import os\nfrom runyard import track\ntrack.checkpoint('best.pt', 1)\n"
        "os.mkdir('checkpoint-2'); open('checkpoint-2/model.pt', 'w').close()"
    )
    replica.succeed()
    found = [(event["step"], event["path"]) for event in replica.events("checkpoint")]
    assert found == [(1, "best.pt"), (2, "checkpoint-2")]
