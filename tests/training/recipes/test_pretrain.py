import json
import os
import shutil

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config

from tests.support.shards import MOSAIC, WRITTEN, numbered_rows, token_files
from tests.support.trees import write_tree
from training.engine import next_token
from training.engine.optimization import Optimization
from training.engine.stores.base import Outage
from training.engine.stores.local import LocalStore
from training.recipes import to_mds


def refusal(pretrain, **params):
    [line] = pretrain(expect=1, **params).err.splitlines()
    return line


def test_every_checkpoint_is_evaluated_and_saved_in_both_forms(pretrain, pretraining, tmp_path):
    run = pretrain(
        eval_data=pretraining.small["train_data"],
        prompts='["Crate 1", "Crate 2"]',
        save_folder=tmp_path / "saved",
        run_name="first",
        keep_checkpoints=1,
        model_max_length=64,
        model_input_names='["input_ids"]',
    )
    assert list(run.series("eval/perplexity")) == [3, 6]
    texts = [(record["step"], record["_text"]["text"][:7]) for record in run.records if "_text" in record]
    assert texts == [(3, "Crate 1"), (3, "Crate 2"), (6, "Crate 1"), (6, "Crate 2")]
    assert all(0 < share < 1 for share in run.series("train/data_wait_share").values())
    saved = tmp_path / "saved/first"
    for kind in ("checkpoints", "hf_checkpoints"):
        assert sorted(os.listdir(saved / kind)) == ["checkpoint-3", "checkpoint-6"]
    model = saved / "hf_checkpoints/checkpoint-6"
    assert not list(model.glob("optimizer*"))
    assert type(AutoModelForCausalLM.from_pretrained(model)).__name__ == "LlamaForCausalLM"
    tokenizer = AutoTokenizer.from_pretrained(model)
    assert (tokenizer.model_max_length, list(tokenizer("Crate"))) == (64, ["input_ids"])


def test_a_tiny_dbrx_learns(pretrain):
    losses = pretrain(model="dbrx-tiny", max_steps=30, learning_rate=0.01, checkpoint_every=0).series(
        "train/loss"
    )
    assert losses[30] < losses[1] / 2


@pytest.mark.parametrize(("duration", "steps"), [("130tok", 3), ("2ba", 2), ("9sp", 3), ("2ep", 5)])
def test_a_duration_is_rounded_up_to_steps(pretrain, tmp_path, duration, steps):
    data = write_tree(tmp_path / "data", token_files(numbered_rows(0, 10), 3))
    assert pretrain(train_data=data, max_steps=None, training_duration=duration).checkpoints()[-1] == steps


def test_a_run_goes_on_from_its_save_folder_and_no_other_overwrites_that(pretrain, tmp_path):
    saving = {"save_folder": tmp_path / "saved", "run_name": "a", "dropout": 0.1}
    unbroken = pretrain("unbroken", **saving)
    assert "has another run's checkpoints, up to step 6" in refusal(pretrain, name="other", **saving)
    for kind in ("checkpoints", "hf_checkpoints"):
        shutil.rmtree(tmp_path / "saved/a" / kind / "checkpoint-6")
    resumed = pretrain("resumed", resume_from=tmp_path / "saved/a", **saving)
    assert list(resumed.series("train/loss")) == [4, 5, 6] and resumed.has_the_weights_of(unbroken)
    assert (tmp_path / "saved/a/hf_checkpoints/checkpoint-6/config.json").exists()


def test_a_save_folder_under_a_tilde_is_resumed_from(pretrain, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    pretrain("first", save_folder="~/saved", run_name="a", max_steps=3)
    assert list(pretrain("resumed", resume_from="~/saved/a").series("train/loss")) == [4, 5, 6]


def test_checkpoints_that_could_not_be_sent_are_kept_and_sent_by_the_next_attempt(pretrain, tmp_path):
    def down(store, *_):
        raise store.error("", "it is down", Outage)

    params = {
        "save_folder": tmp_path / "saved",
        "checkpoint_every": 2,
        "keep_checkpoints": 1,
        "store_patience": 0,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalStore, "put_folder", down)
        assert "whole in the results: checkpoint-2, checkpoint-4, checkpoint-6" in refusal(pretrain, **params)
    assert pretrain(**params).checkpoints() == [2, 4, 6]
    assert len(list(tmp_path.glob("saved/run/*checkpoints/checkpoint-*/config.json"))) == 6


def test_the_weights_of_a_composer_checkpoint_give_the_loss_that_they_gave_there(pretrain, tmp_path):
    GPT2Config(**WRITTEN["shape"]).save_pretrained(tmp_path / "shape")
    given = {"train_data": MOSAIC / "tokens", "custom_weights_path": MOSAIC / "composer.pt"}
    run = pretrain(
        model=tmp_path / "shape", eval_data=MOSAIC / "tokens", max_eval_samples=1, max_steps=0, **given
    )
    assert run.series("eval/loss") == {0: pytest.approx(WRITTEN["loss_on_first_row"], abs=1e-5)}
    assert "composer.pt does not fit the model gpt2-tiny: it lacks" in refusal(
        pretrain, model="gpt2-tiny", **given
    )


@pytest.mark.parametrize("part", ["", "model", "checkpoint-6"])
def test_our_own_weights_start_a_new_run_with_their_tokenizer(pretrain, pretraining, part):
    evaluated = {"eval_data": pretraining.small["train_data"]}
    first = pretrain("first", **evaluated)
    second = pretrain("second", custom_weights_path=first.results / part, max_steps=0, seed=5, **evaluated)
    assert second.series("eval/loss") == {0: pytest.approx(first.series("eval/loss")[6])}


def test_what_a_checkpoint_would_run_is_not_run(pretrain, tmp_path):
    class Touching:
        def __reduce__(self):
            return shutil.copyfile, (__file__, str(tmp_path / "touched"))

    torch.save({"state": {"model": {"model.x": torch.ones(1)}, "callbacks": Touching()}}, tmp_path / "c.pt")
    line = refusal(pretrain, train_data=MOSAIC / "tokens", custom_weights_path=tmp_path / "c.pt")
    assert "does not fit the model" in line and not (tmp_path / "touched").exists()


def test_a_pass_that_runs_out_of_memory_is_halved_and_changes_nothing(pretrain, monkeypatch):
    expected, real = pretrain("small", micro_batch_size=1, dropout=0.1), next_token.summed_loss

    def short_of_memory(objective, batch):
        loss = real(objective, batch)
        if len(batch.tensors["input_ids"]) > 1:
            loss.backward()
            raise torch.OutOfMemoryError
        return loss

    monkeypatch.setattr(next_token, "summed_loss", short_of_memory)
    run = pretrain(dropout=0.1)
    assert "with 2 sequences in a pass, so it takes 1" in run.out and run.has_the_weights_of(expected)


@pytest.mark.parametrize("model", ["gpt2-tiny", "llama-tiny"])
def test_a_step_reads_no_value_from_the_device(pretrain, monkeypatch, model):
    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            seen.add(operation.overloadpacket.__name__)
            return operation(*arguments, **options or {})

    def watched(*arguments):
        with Watching():
            return real(*arguments)

    seen, real = set(), Optimization.step
    monkeypatch.setattr(Optimization, "step", watched)
    pretrain(model=model, max_steps=2)
    assert {"_fused_adamw_", "_scaled_dot_product_flash_attention_for_cpu"} <= seen
    assert not seen & {"_local_scalar_dense", "nonzero", "equal", "is_nonzero"}


def test_dbrx_trains_in_bf16(pretrain):
    low, full = (
        pretrain(name, model="dbrx-tiny", precision=name).series("train/loss") for name in ("bf16", "fp32")
    )
    assert low != full and low == pytest.approx(full, abs=0.05)


def test_a_duration_holds_when_the_batch_changes_and_new_data_needs_leave(pretrain, pretraining):
    first = pretrain("first", max_steps=None, training_duration="24sp")
    resuming = {"max_steps": None, "training_duration": "24sp", "resume_from": first.results / "checkpoint-3"}
    assert list(pretrain("larger", batch_size=6, **resuming).series("train/loss")) == [4, 5]
    pretraining.small["train_data"].write_text("Another text. " * 200)
    assert "Set resume_on_new_data" in refusal(pretrain, **resuming)
    assert list(pretrain(resume_on_new_data=True, **resuming).series("train/loss")) == [4, 5, 6]


def test_optimiser_files_that_the_manifest_does_not_list_are_ignored(pretrain):
    first = pretrain("first")
    shutil.copy(
        first.results / "checkpoint-6/optimizer.safetensors",
        first.results / "checkpoint-3/optimizer-00000.safetensors",
    )
    assert pretrain(resume_from=first.results / "checkpoint-3").has_the_weights_of(first)


def test_recomputing_activations_changes_nothing(pretrain):
    run = pretrain("recomputed", model="dbrx-tiny", activation_checkpointing="always")
    assert "activation checkpointing" in run.out and run.has_the_weights_of(pretrain(model="dbrx-tiny"))


@pytest.mark.full
def test_compiling_changes_only_the_rounding(pretrain):
    compiled = pretrain("compiled", compile=True).series("train/loss")
    assert compiled == pytest.approx(pretrain().series("train/loss"), abs=1e-4)


def test_bad_input_is_refused_before_the_first_step(pretrain, tmp_path):
    data = write_tree(tmp_path / "data", token_files(numbered_rows(2047, 2), 2))
    assert "shard.00000.mds.zstd, sample 1: token id 2048 is beyond the vocabulary" in refusal(
        pretrain, train_data=data
    )
    assert "save_folder: " in refusal(pretrain, save_folder=data / "index.json")
    assert "index.json: its column extra is pickled" in refusal(pretrain, eval_data=MOSAIC / "pickled")
    mixed = json.dumps([str(MOSAIC / "tokens"), str(MOSAIC / "text")])
    assert "is text, and this run has no tokenizer" in refusal(pretrain, train_data=mixed)
    assert not (tmp_path / "run.jsonl").exists()


@pytest.mark.parametrize("tokenised", [False, True])
def test_converted_text_trains_as_the_text_does(pretrain, pretraining, tmp_path, tokenised):
    text = pretraining.small["train_data"]
    tokenizer = pretrain("first", max_steps=1).results / "model"
    options = ["--tokenizer", str(tokenizer), "--concat-tokens", "16"] if tokenised else []
    arguments = [str(text), str(tmp_path / "mds"), *options]
    assert (to_mds.main(arguments), to_mds.main(arguments)) == (0, 1)
    losses = [
        pretrain(name, tokenizer=tokenizer, eval_data=data, max_steps=0, max_eval_samples=40).series(
            "eval/loss"
        )
        for name, data in [("text", text), ("converted", tmp_path / "mds")]
    ]
    assert losses[0] == losses[1] != {}
