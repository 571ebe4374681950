import os
import socket
import subprocess
import sys

import pytest
from datasets import Dataset

from tests.support.waiting import wait_for

EXACT = {"max_steps": 20, "dropout": 0, "precision": "fp32", "eval_every": 10}


def assert_same_curves(many, one):
    for name in ["train/loss", "eval/loss", "eval/accuracy"]:
        assert many.series(name) == pytest.approx(one.series(name), abs=1e-4)
    assert many.series("train/grad_norm") == pytest.approx(one.series("train/grad_norm"), rel=1e-3)
    assert len(many.records) == len(one.records)


def test_two_processes_match_one(recipe, train):
    two = recipe.torchrun("two", 2, **EXACT)
    assert_same_curves(two, train("one", **EXACT))
    assert two.out.count("Trained a tokenizer") == 1


@pytest.mark.full
def test_an_uneven_split_of_uneven_rows_with_accumulation_matches_one_pass(recipe, train, tmp_path):
    rows = [[(row * column) % 90 for column in range(2 + row % 14)] for row in range(60)]
    Dataset.from_dict({"input_ids": rows}).save_to_disk(tmp_path / "ids")
    params = EXACT | {"train_data": tmp_path / "ids", "batch_size": 5}
    assert_same_curves(recipe.torchrun("two", 2, micro_batch_size=2, **params), train("one", **params))


@pytest.mark.full
def test_processes_with_nothing_to_train_or_evaluate_change_nothing(recipe, train):
    params = EXACT | {"batch_size": 2, "max_eval_samples": 1}
    assert_same_curves(recipe.torchrun("three", 3, **params), train("one", **params))


@pytest.mark.full
def test_a_users_error_is_told_once(recipe, tmp_path):
    run = recipe.torchrun("run", 2, train_data=tmp_path / "missing", expect=1)
    assert run.err.count("Error: train_data: there is no file or folder") == 1
    assert "[rank" not in run.err
    assert "there is no file or folder" in run.err.split("Root Cause")[1]


@pytest.mark.full
def test_a_terminated_run_resumes_exactly_with_dropout_on(recipe, tmp_path):
    params = {"max_steps": 300, "batch_size": 5, "micro_batch_size": 2, "checkpoint_every": 0}
    process = recipe.start("broken", 2, **params)
    wait_for(lambda: (tmp_path / "broken.jsonl").exists() or process.poll() is not None, timeout=200)
    process.terminate()
    [step] = recipe.finish("broken", process, expect=1).checkpoints()
    resumed = recipe.torchrun("broken", 2, **params)
    assert step < 300 and f"at step {step}." in resumed.out
    assert resumed.has_the_weights_of(recipe.torchrun("unbroken", 2, **params))


@pytest.mark.full
def test_a_run_resumes_on_another_number_of_processes(recipe, train):
    one = train("one", checkpoint_every=10, **EXACT)
    two = recipe.torchrun("two", 2, resume_from=one.results / "checkpoint-10", **EXACT)
    later = {step: loss for step, loss in one.series("train/loss").items() if step > 10}
    assert two.series("train/loss") == pytest.approx(later, abs=1e-4)


@pytest.mark.full
def test_two_machines_with_their_own_temp_folders_match_one(recipe, train, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    machines = []
    for rank in range(2):
        (tmp_path / f"temp{rank}").mkdir()
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={rank}"]
        meeting = ["--master-addr=127.0.0.1", f"--master-port={port}"]
        variables = recipe.variables("two") | {
            "TMPDIR": str(tmp_path / f"temp{rank}"),
            "OMP_NUM_THREADS": "1",
        }
        command = [*torchrun, *meeting, "-m", "training.recipes.causal_lm", *recipe.arguments(**EXACT)]
        machines.append(subprocess.Popen(command, env=os.environ | variables))
    two, _ = [recipe.finish("two", machine) for machine in machines]
    assert_same_curves(two, train("one", **EXACT))
