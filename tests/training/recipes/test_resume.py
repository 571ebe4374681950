import errno
import json
import os
import shutil
import signal

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from training.engine import checkpoints, next_token

# Nine steps of 32 run over several epochs, and the preset's dropout is on.
LONG = {"max_steps": 9, "batch_size": 32, "checkpoint_every": 3}


def interrupted(run, after):
    """Leave the results as an attempt that died some time after step `after` would."""
    shutil.rmtree(run.results / "model")
    for step in run.checkpoints():
        if step > after:
            shutil.rmtree(run.results / f"checkpoint-{step}")


@pytest.mark.parametrize("by", ["variable", "parameter", "results"])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(train, tmp_path, monkeypatch, by):
    unbroken = train("unbroken", **LONG)
    checkpoint = unbroken.results / "checkpoint-3"
    if by == "variable":
        monkeypatch.setenv("RUNYARD_RESUME_FROM", str(checkpoint))
    if by == "results":
        shutil.copytree(checkpoint, tmp_path / "resumed/checkpoint-3")
    resumed = train("resumed", resume_from=checkpoint if by == "parameter" else None, **LONG)
    assert resumed.series("train/loss") == {s: v for s, v in unbroken.series("train/loss").items() if s > 3}
    assert resumed.has_the_weights_of(unbroken)


def test_the_fp16_scale_is_resumed(train, monkeypatch):
    real = next_token.summed_loss
    monkeypatch.setattr(next_token, "summed_loss", lambda model, batch: real(model, batch) * 30)
    params = {"precision": "fp16", "max_steps": 8, "batch_size": 1, "checkpoint_every": 5}
    unbroken = train("unbroken", **params)
    checkpoint = unbroken.results / "checkpoint-5"
    assert checkpoints.read_checkpoint(checkpoint).progress.scaler["scale"] < 2**16
    assert train("resumed", resume_from=checkpoint, **params).has_the_weights_of(unbroken)


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda folder: (folder / "checkpoint.json").unlink(), "checkpoint.json is missing"),
        (lambda folder: (folder / "checkpoint.json").write_text("{"), "checkpoint.json is damaged"),
        (lambda folder: (folder / "optimizer.safetensors").unlink(), "optimizer.safetensors is missing"),
        (lambda folder: os.truncate(folder / "model.safetensors", 100), "model.safetensors has 100 of its"),
    ],
)
def test_a_half_written_checkpoint_is_skipped_with_the_reason(train, monkeypatch, damage, why):
    first = train(checkpoint_every=2)
    interrupted(first, after=4)
    damage(first.results / "checkpoint-4")
    (first.results / ".checkpoint-6.partial").mkdir()
    monkeypatch.setenv("RUNYARD_RESUME_FROM", str(first.results / "checkpoint-4"))
    second = train(checkpoint_every=2)
    assert f"checkpoint-4, which is not whole: {why}" in second.out
    assert "checkpoint-2 at step 2" in second.out
    assert checkpoints.read_checkpoint(second.results / "checkpoint-4").progress.step == 4
    assert list(second.results.glob(".*")) == []


def test_tensorboard_shows_each_step_once_after_a_resume(train):
    interrupted(train(checkpoint_every=2), after=2)
    events = EventAccumulator(str(train().results / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == [1, 2, 3, 4, 5, 6]


def test_checkpoints_are_announced_and_only_the_newest_are_kept(train):
    run = train(max_steps=7, checkpoint_every=2, keep_checkpoints=2)
    assert run.series("_checkpoint") == {n: str(run.results / f"checkpoint-{n}") for n in [2, 4, 6, 7]}
    assert run.checkpoints() == [6, 7]
    assert train("all", checkpoint_every=1, keep_checkpoints=0).checkpoints() == [1, 2, 3, 4, 5, 6]


def test_a_full_disk_leaves_the_earlier_checkpoint_and_no_half_one(train, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train(max_steps=2)
    monkeypatch.setattr(checkpoints, "save_file", no_space)
    run = train(max_steps=4, keep_checkpoints=1, expect=1)
    assert "No space left on device" in run.err
    assert sorted(path.name for path in run.results.iterdir()) == ["checkpoint-2", "model", "tensorboard"]


def test_sigterm_saves_the_step_in_progress(train, monkeypatch):
    real, passes = next_token.summed_loss, iter(range(1, 99))

    def signalled_in_step_4(model, batch):
        if next(passes) == 4:
            signal.raise_signal(signal.SIGTERM)
        return real(model, batch)

    monkeypatch.setattr(next_token, "summed_loss", signalled_in_step_4)
    assert train(expect=143).checkpoints() == [4]
    assert train().has_the_weights_of(train("unbroken"))


def test_a_retry_prefers_its_own_progress_to_resume_from(train):
    source = train("source", checkpoint_every=2).results / "checkpoint-2"
    interrupted(train(resume_from=source, checkpoint_every=2), after=4)
    assert "at step 4." in train(resume_from=source, checkpoint_every=2).out


def test_naming_an_own_checkpoint_goes_back_to_it(train):
    results = train(checkpoint_every=2).results
    again = train(resume_from=results / "checkpoint-2", learning_rate=1e-4)
    assert "at step 2." in again.out and "learning_rate None to 0.0001" in again.out


def test_an_attempt_that_died_after_the_last_checkpoint_is_finished(train):
    interrupted(train(), after=6)
    run = train()
    assert "Step " not in run.out and "Evaluation at step 6" in run.out
    assert run.has_the_weights_of(train("unbroken"))


def test_another_runs_checkpoint_is_not_resumed(train, recipe):
    train()
    assert "with seed 0, not 1" in train(seed=1, expect=1).err
    assert "with model gpt2-tiny, not gpt2-mini" in train(model="gpt2-mini", expect=1).err
    assert "already past max_steps" in train(max_steps=3, expect=1).err
    recipe.small["train_data"].write_text("Another text altogether.\n" * 50)
    assert "trained on other data" in train(expect=1).err


def test_a_checkpoint_of_a_later_format_is_neither_read_nor_overwritten(train):
    manifest = train().results / "checkpoint-6/checkpoint.json"
    manifest.write_text(json.dumps({"format": 2}))
    assert "has checkpoint format 2" in train(expect=1).err


def test_resume_from_a_bare_model_says_what_to_do(train):
    model = train("first").results / "model"
    assert "To start from weights alone, use model" in train(resume_from=model, expect=1).err
