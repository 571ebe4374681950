import shutil

import numpy as np
import pytest
import torch
from transformers import (
    AutoModelForMaskedLM,
    AutoTokenizer,
    BertForPreTraining,
    DistilBertConfig,
    RobertaConfig,
)

from tests.support import bert
from tests.support.shards import MOSAIC
from training.engine.data.hdf5 import read_pairs
from training.engine.data.windows import Windows, write_windows
from training.engine.encoders.origins import bert_config
from training.recipes.masked_lm.objective import MaskedTokens
from training.recipes.masked_lm.sequences import UNMASKED, Masked, with_header

TWO_PHASES = {"max_steps": 4, "phase2_steps": 4, "phase2_max_length": 32, "phase2_batch_size": 2}


def batch_of(sequences, tokenizer, folder):
    write_windows(folder / "windows", sequences)
    return Masked((windows := Windows.open(folder / "windows")).window, "", tokenizer, 0.15, 0).batch(
        range(len(windows))
    )


def labels_of(tensors):
    return torch.full_like(tensors["input_ids"], -100).put_(tensors["places"], tensors["hidden"])


@pytest.mark.parametrize(("optimizer", "rate"), [("adamw", 5e-3), ("lamb", 0.05)])
def test_it_learns_and_saves_a_model_that_transformers_loads(masked_lm, tmp_path, optimizer, rate):
    # The held-out part has too few masks for a steady accuracy.
    params = {"optimizer": optimizer, "learning_rate": rate, "eval_data": tmp_path / "crates.txt"}
    run = masked_lm(max_steps=80, eval_every="0.5dur", batch_size=8, **params)
    assert run.series("eval/loss")[80] < run.series("train/loss")[1] - 2
    assert list(run.series("eval/accuracy")) == [40, 80] and run.series("eval/accuracy")[80] > 0.05
    tokenizer = AutoTokenizer.from_pretrained(run.results / "model")
    assert tokenizer.decode(tokenizer("Crate 7", "figs").input_ids) == "[CLS] crate 7[SEP] figs[SEP]"
    assert AutoModelForMaskedLM.from_pretrained(run.results / "model").config.hidden_size == 32


def test_masks_follow_the_papers_shares_and_spare_special_tokens(small_bert, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(small_bert)
    ids = np.array([tokenizer.cls_token_id, *range(100, 300), tokenizer.sep_token_id])
    tensors = batch_of([with_header(ids, ids, len(ids), UNMASKED)] * 300, tokenizer, tmp_path).tensors
    shown, labels = tensors["input_ids"].flatten()[tensors["places"]], labels_of(tensors)
    assert tensors["masks_per_row"].tolist() == [30] * 300 and (labels[:, [0, -1]] == -100).all()
    assert (shown == tokenizer.mask_token_id).float().mean() == pytest.approx(0.8, abs=0.015)
    assert (shown == tensors["hidden"]).float().mean() == pytest.approx(0.1, abs=0.015)
    assert (torch.where(labels < 0, tensors["input_ids"], labels) == torch.from_numpy(ids)).all()


@pytest.mark.parametrize(
    "config",
    [
        bert_config(1, 32, 320),
        RobertaConfig(
            vocab_size=320, hidden_size=24, num_hidden_layers=1, intermediate_size=8, type_vocab_size=1
        ),
        DistilBertConfig(vocab_size=320, dim=24, n_layers=1, hidden_dim=8),
    ],
    ids=lambda config: config.model_type,
)
def test_predicting_only_masked_positions_gives_transformers_loss(config, small_bert, tmp_path):
    rows = [np.arange(10, 10 + length) for length in (30, 9, 21)]
    sequences = [with_header(ids, ids, len(ids), UNMASKED) for ids in rows]
    batch = batch_of(sequences, AutoTokenizer.from_pretrained(small_bert), tmp_path)
    model, tensors = AutoModelForMaskedLM.from_config(config).eval(), batch.tensors
    theirs = model(tensors["input_ids"], attention_mask=tensors["attention_mask"], labels=labels_of(tensors))
    assert (MaskedTokens(model)(tensors) / batch.targets).item() == pytest.approx(
        theirs.loss.item(), rel=1e-5
    )


def test_nvidias_shards_give_the_loss_of_both_objectives(small_bert, tmp_path):
    columns = bert.write_nvidia_shard(tmp_path / "a.hdf5")
    pairs = read_pairs(tmp_path / "a.hdf5", "a")
    sequences = [with_header(each.ids, each.labels, each.second_start, each.is_random) for each in pairs]
    batch = batch_of(sequences, AutoTokenizer.from_pretrained(small_bert), tmp_path)
    given = {name: torch.tensor(np.asarray(values)).long() for name, values in columns.items()}
    labels = torch.full_like(given["input_ids"], -100)
    labels[:, [2, 8]] = given["masked_lm_ids"][:, :2]
    model = BertForPreTraining(bert_config(1, 32, 320, initializer_range=0.5)).eval()
    theirs = model(
        given["input_ids"],
        given["input_mask"],
        given["segment_ids"],
        labels=labels,
        next_sentence_label=given["next_sentence_labels"],
    )
    ours = MaskedTokens(model)(batch.tensors) / batch.targets
    assert ours.item() == pytest.approx(theirs.loss.item(), rel=1e-5)


def test_each_phase_reads_the_shards_of_its_length_and_learns_the_next_sentence(
    masked_lm, small_bert, tmp_path
):
    for length in (16, 32):
        for split in ("training", "test"):
            bert.write_nvidia_shard(tmp_path / f"data/hdf5_seq_len_{length}/wiki_{split}_0.hdf5", 40, length)
    run = masked_lm(
        **TWO_PHASES | {"max_steps": 60},
        train_data=tmp_path / "data",
        tokenizer=small_bert,
        learning_rate=5e-3,
        batch_size=8,
        dropout=0,
    )
    assert run.series("eval/next_sentence_accuracy")[60] == 1
    assert run.series("train/tokens")[64] == 60 * 8 * 14 + 4 * 2 * 30
    assert run.checkpoints() == [60, 64]


@pytest.mark.parametrize("kept", [2, 4, 6])
def test_a_run_resumed_in_either_phase_equals_an_unbroken_one(masked_lm, tmp_path, kept):
    params = TWO_PHASES | {"checkpoint_every": 2, "keep_checkpoints": 0, "optimizer": "lamb"}
    unbroken = masked_lm("unbroken", **params)
    shutil.copytree(unbroken.results / f"checkpoint-{kept}", tmp_path / f"resumed/checkpoint-{kept}")
    resumed = masked_lm("resumed", **params)
    assert list(resumed.series("train/loss")) == list(range(kept + 1, 9))
    assert resumed.has_the_weights_of(unbroken) and "held out of" in unbroken.out


def test_it_continues_a_model_on_mds_shards_one_row_to_a_sequence(masked_lm, small_bert):
    params = {
        "model": small_bert,
        "shape": None,
        "train_data": MOSAIC / "text-zstd",
        "group_method": "truncate",
    }
    run = masked_lm(**params, max_length=64, schedule="constant", warmup_steps=0)
    assert set(run.series("train/learning_rate").values()) == {5e-5} and "fresh" not in run.out


def test_checkpoints_go_to_the_save_folder_under_their_pattern(masked_lm, tmp_path):
    params = {"save_folder": tmp_path / "saved", "run_name": "a", "checkpoint_every": "12sp"}
    params["save_name"] = "{run_name}/checkpoints/ep{epoch}-ba{batch}-rank{rank}"
    run = masked_lm(**params)
    folders = sorted((tmp_path / "saved/a/checkpoints").iterdir())
    assert [folder.name for folder in folders] == ["ep0-ba3-rank0", "ep0-ba6-rank0"]
    assert [record["_text"]["text"] for record in run.records if "_text" in record] == list(map(str, folders))
    for name, more in [("other", {}), ("again", {"resume_from": folders[0]})]:
        assert "is another run's checkpoint" in masked_lm(name, expect=1, **params, **more).err
    assert masked_lm("again", **params, resume_from=folders[0], save_overwrite=True).has_the_weights_of(run)
    assert masked_lm("longer", **params, resume_from=folders[1], max_steps=7).checkpoints() == [7]


def test_a_rerun_replaces_a_checkpoint_that_differs_only_in_its_weights(masked_lm, tmp_path):
    params = {"save_folder": tmp_path / "saved", "save_name": "ba{batch}", "save_overwrite": True}
    first = masked_lm("first", **params)
    second = masked_lm("second", **params | {"save_folder": tmp_path / "elsewhere"})
    manifest = second.results / "checkpoint-6/checkpoint.json"
    manifest.write_text(manifest.read_text().replace("elsewhere", "saved"))  # as if killed before sending
    weights = tmp_path / "saved/ba6/model.safetensors"
    weights.write_bytes(bytes(weights.stat().st_size))
    masked_lm("second", **params)
    assert weights.read_bytes() == (first.results / "checkpoint-6/model.safetensors").read_bytes()


def test_it_sends_the_checkpoint_of_another_job_that_it_resumes(masked_lm, tmp_path):
    unsent = masked_lm("failed", checkpoint_every=3, keep_checkpoints=0).results / "checkpoint-3"
    masked_lm("retry", resume_from=unsent, save_folder=tmp_path / "saved", save_name="ba{batch}")
    assert sorted(path.name for path in (tmp_path / "saved").iterdir()) == ["ba3", "ba6"]


def test_the_results_own_checkpoints_are_no_second_copy(masked_lm, tmp_path):
    run = masked_lm("a", expect=1, save_folder=tmp_path / "a", save_name="checkpoint-{batch}")
    assert "where the results have their own" in run.err


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"next_sentence_labels": None}, "a.hdf5 lacks next_sentence_labels"),
        ({"next_sentence_labels": [0] * 39}, "shapes that match"),
        ({"next_sentence_labels": [0, 0, 2] + [0] * 37}, "a.hdf5, row 3: the next-sentence label is 2"),
        ({"masked_lm_positions": [[2, 15, 0]] * 40}, "row 1: its masked positions must lie among its 14"),
        ({"masked_lm_ids": [[9999, 5, 0]] * 40}, "row 1: token id 9999 is beyond the vocabulary"),
        ({"length": 32}, "row 1: has 30 tokens, and max_length is 16"),
    ],
)
def test_a_bad_shard_is_named(masked_lm, small_bert, tmp_path, changes, cause):
    bert.write_nvidia_shard(tmp_path / "a.hdf5", **changes)
    assert cause in masked_lm(expect=1, train_data=tmp_path / "a.hdf5", tokenizer=small_bert).err


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"shape": '{"layers": 2}'}, "shape: the config of a bert has no layers"),
        ({"shape": '{"hidden_size": 33}'}, "shape: "),
        ({"phase2_steps": 1, "phase2_max_length": 513}, "513 is beyond the 512 positions"),
        ({"warmup_steps": "1ep"}, "exceeds the 6 steps"),
        ({"train_split": "small"}, "has no folder small"),
        ({"max_steps": 0}, "nothing to evaluate"),
    ],
)
def test_a_mistake_ends_it_before_training(masked_lm, params, cause):
    run = masked_lm(expect=1, **params)
    assert cause in run.err and not run.checkpoints()


@pytest.mark.full
def test_two_processes_match_one_through_both_phases(masking, masked_lm):
    params = TWO_PHASES | {"dropout": 0, "optimizer": "lamb", "batch_size": 5}
    one, two = masked_lm("one", **params), masking.torchrun("two", 2, **params)
    for name in ("train/loss", "eval/loss"):
        assert two.series(name) == pytest.approx(one.series(name), rel=1e-4)
