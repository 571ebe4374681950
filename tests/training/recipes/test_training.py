import json
import math
from statistics import mean

import pytest
import torch
from datasets import Dataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM, AutoTokenizer

from training.catalog import STARTER_PARAMS
from training.engine import next_token
from training.formats import traces
from training.recipes import causal_lm

TRAIN_SERIES = [
    "train/loss",
    "train/learning_rate",
    "train/grad_norm",
    "train/data_wait_share",
    "train/tokens",
    "train/tokens_per_second",
]
EVAL_SERIES = ["eval/loss", "eval/perplexity", "eval/accuracy"]


def test_the_starters_loss_falls_in_its_first_steps(train):
    losses = list(train(**STARTER_PARAMS | {"max_steps": 40}).series("train/loss").values())
    assert mean(losses[-5:]) < losses[0] - 1


@pytest.mark.full
@pytest.mark.long
def test_the_whole_starter_keeps_improving_on_held_out_text(train):
    run = train(**STARTER_PARAMS)
    losses = list(run.series("eval/loss").values())
    assert len(losses) >= 3 and losses[-1] < losses[0] - 1
    assert run.checkpoints()[-1] == STARTER_PARAMS["max_steps"]


def test_profiling_and_sampling_leave_their_marks_and_change_no_weight(train):
    run = train("watched", max_steps=8, eval_every=4, profile_steps=2, sample_prompt="The")
    with (run.results / "traces/steps-6-7.pt.trace.json.gz").open("rb") as trace:
        summary = traces.summarise(trace)
    assert summary["steps"] == 2
    assert {"aten::mm", "aten::addmm"} & {row["name"] for row in summary["operators"]}
    assert {step: entry["text"][:3] for step, entry in run.series("_text").items()} == {4: "The", 8: "The"}
    assert run.has_the_weights_of(train("plain", max_steps=8, eval_every=4))


def test_tensorboard_finds_the_values_that_were_tracked(train):
    run = train(eval_every=4)
    events = EventAccumulator(str(run.results / "tensorboard")).Reload()
    assert sorted(events.Tags()["scalars"]) == sorted(TRAIN_SERIES + EVAL_SERIES)
    for name in TRAIN_SERIES + EVAL_SERIES:
        assert {event.step: event.value for event in events.Scalars(name)} == pytest.approx(run.series(name))
    assert list(run.series("train/loss")) == [1, 2, 3, 4, 5, 6]
    assert list(run.series("eval/loss")) == [4, 6]


def test_log_every_thins_the_series_but_keeps_both_ends(train):
    assert list(train(log_every=4).series("train/loss")) == [1, 4, 6]


@pytest.mark.parametrize("folder", ["model", "checkpoint-6"])
def test_transformers_loads_what_was_saved(train, folder):
    saved = train().results / folder
    model, tokenizer = AutoModelForCausalLM.from_pretrained(saved), AutoTokenizer.from_pretrained(saved)
    prompt = tokenizer("Crate 9 holds ✓", return_tensors="pt")
    assert tokenizer.decode(model.generate(**prompt, max_new_tokens=2)[0]).startswith("Crate 9 holds ✓")
    assert model.config.eos_token_id == tokenizer.eos_token_id


def test_steps_equal_those_of_a_plain_pytorch_loop(train, tmp_path):
    rows = [[(7 * row + column) % 50 for column in range(length)] for row, length in enumerate([3, 16, 9])]
    Dataset.from_dict({"input_ids": rows}).save_to_disk(tmp_path / "ids")
    start = train("start", max_steps=1).results / "model"
    run = train(
        model=start,
        train_data=tmp_path / "ids",
        eval_data=tmp_path / "ids",
        dropout=0,
        batch_size=3,
        micro_batch_size=2,
        learning_rate=1e-3,
        schedule="constant",
        weight_decay=0.5,
        max_grad_norm=0.5,
    )

    model = AutoModelForCausalLM.from_pretrained(start).eval()
    matrices, vectors = ([w for w in model.parameters() if w.ndim == ndim] for ndim in (2, 1))
    groups = [{"params": matrices, "weight_decay": 0.5}, {"params": vectors, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, lr=1e-3, betas=(0.9, 0.95))
    labels = torch.tensor([row + [-100] * (16 - len(row)) for row in rows])
    for step in range(1, 7):
        loss = model(input_ids=labels.clamp(min=0), attention_mask=labels >= 0, labels=labels).loss
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
        assert run.series("train/loss")[step] == pytest.approx(loss.item(), abs=1e-4)
        assert run.series("train/grad_norm")[step] == pytest.approx(norm.item(), rel=1e-3)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_follows_fp32_closely(train, precision):
    full = train("full", dropout=0, max_steps=3).series("train/loss")
    mixed = train("mixed", dropout=0, max_steps=3, precision=precision).series("train/loss")
    assert mixed != full and mixed == pytest.approx(full, abs=0.02)


def test_the_seed_decides_the_run(train):
    first = train("first", seed=1)
    assert first.has_the_weights_of(train("again", seed=1))
    assert not first.has_the_weights_of(train("other", seed=2))


def test_one_step_with_bad_gradients_is_skipped(train, monkeypatch):
    factors, real = iter([1, 1, math.nan, 1, 1, 1]), next_token.summed_loss
    monkeypatch.setattr(next_token, "summed_loss", lambda model, batch: real(model, batch) * next(factors))
    run = train()
    assert "Step 3 is skipped" in run.out
    assert run.series("eval/loss")[6] < run.series("train/loss")[1]


def test_a_diverged_run_fails_and_keeps_its_last_good_checkpoint(train, monkeypatch):
    factors, real = iter([1, 1] + [math.nan] * 98), next_token.summed_loss
    monkeypatch.setattr(next_token, "summed_loss", lambda model, batch: real(model, batch) * next(factors))
    run = train(max_steps=100, checkpoint_every=2, keep_checkpoints=1, expect=1)
    assert "diverged" in run.err and "since step 3" in run.err
    assert run.checkpoints() == [2]


def test_flags_work_with_no_server_and_win_over_params(recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert causal_lm.main([*recipe.arguments(), "--max-steps", "2", "--learning_rate=1e-4"]) == 0
    params = json.loads((tmp_path / "results/checkpoint-2/checkpoint.json").read_text())["progress"]["params"]
    assert (params["learning_rate"], params["batch_size"]) == (1e-4, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--max-step", "2"], "unrecognized arguments: --max-step"),
        (["--batch-size", "many"], "batch_size: Input should be a valid integer"),
        (["--params", '{"steps": 2}'], "steps: no such parameter"),
        (["--params", "{steps}"], "--params is not JSON"),
    ],
)
def test_a_wrong_call_gets_one_line_and_exit_code_2(capsys, arguments, message):
    assert causal_lm.main(arguments) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_help_describes_the_parameters(capsys):
    with pytest.raises(SystemExit, match="0"):
        causal_lm.main(["--help"])
    assert "--warmup-steps" in capsys.readouterr().out
