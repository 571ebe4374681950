import ast
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy
import pytest

from runyard import track


@pytest.fixture
def written(tmp_path, monkeypatch):
    path = tmp_path / "metrics.jsonl"
    path.touch()
    monkeypatch.setenv("RUNYARD_METRICS", str(path))
    monkeypatch.delenv("RANK", raising=False)

    def read():
        records = [json.loads(line) for line in path.read_text().splitlines()]
        return [{name: value for name, value in record.items() if name != "_time"} for record in records]

    return read


@pytest.mark.filterwarnings("error::UserWarning")
def test_scalars_of_any_library_and_nested_names_are_taken(written):
    import torch

    loss = torch.tensor([0.5], requires_grad=True)
    track.log({"a": {"b": loss, 3: numpy.float32(2)}, "c": Decimal("1.5"), "d": True}, step=torch.tensor(4))
    assert written() == [{"a/b": 0.5, "a/3": 2.0, "c": 1.5, "d": 1.0, "step": 4}]


def test_the_step_may_be_among_the_values_and_keeps_every_digit(written):
    track.log({"step": 2**60 + 1, "a": 1})
    track.log({"step": 1, "a": 1}, step=numpy.int64(2))
    track.log({"a": 1})
    assert [record.get("step") for record in written()] == [2**60 + 1, 2, None]


def test_a_bad_value_is_marked_and_the_others_are_kept(written):
    endless = {}
    endless["again"] = endless
    track.log({"array": numpy.ones(3), "text": "high", "endless": endless, "good": 1}, step=object())
    (record,) = written()
    assert (record.pop("good"), record.pop("step")) == (1.0, "object")
    assert list(record.values()) == [None] * 3


def test_a_call_that_cannot_be_recorded_warns_once_and_never_raises(written, monkeypatch, capsys):
    monkeypatch.setattr(track, "_warned", False)
    track.log(0.5)
    track.checkpoint(None, 1)
    monkeypatch.setenv("RUNYARD_METRICS", "/no/such/folder/metrics")
    track.log({"a": 1})
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_outside_a_job_nothing_happens(written, monkeypatch, capsys):
    monkeypatch.delenv("RUNYARD_METRICS")
    track.log({"a": 1})
    track.checkpoint("model.pt", 1)
    assert (written(), capsys.readouterr().err) == ([], "")


def test_other_ranks_log_only_when_asked_but_may_announce_checkpoints(written, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    track.log({"loss": 1})
    track.log({"memory": 2}, step=5, all_ranks=True)
    track.checkpoint(Path("model.pt"), 5)
    assert written() == [
        {"memory/rank3": 2, "step": 5},
        {"_checkpoint": str(Path.cwd() / "model.pt"), "step": 5},
    ]


def test_many_processes_and_threads_with_no_packages_never_mix_their_lines(written):
    source = """
import os, threading
from runyard import track
def work():
    for step in range(100):
        track.log({f"series {number}": 0.5 for number in range(300)}, step)
child = os.fork()
for thread in [threading.Thread(target=work) for _ in range(3)]:
    thread.start()
if child:
    os.wait()
"""
    subprocess.run([sys.executable, "-S", "-c", source], cwd=Path(track.__file__).parents[1], check=True)
    assert sorted(record["step"] for record in written()) == sorted([*range(100)] * 6)


@pytest.mark.parametrize("name", ["track.py", "_trainer_hook.py", "__init__.py"])
def test_the_syntax_is_that_of_python_3_8(name):
    assert ast.parse(Path(track.__file__).with_name(name).read_text(), feature_version=(3, 8)).body
