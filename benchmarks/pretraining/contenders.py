"""One timed run, in a process of its own so that its peak memory is its own. Prints the result as JSON."""

import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import BertForMaskedLM, BertTokenizer, GPT2Config, GPT2LMHeadModel, PreTrainedModel

from training.catalog.causal_lm import CausalLMParams
from training.engine import loop, next_token
from training.engine.data.records import IGNORED, Tokens
from training.engine.data.windows import Windows, write_windows
from training.engine.encoders import building
from training.engine.encoders.origins import bert_config
from training.engine.pretrained import set_dropout
from training.engine.randomness import SampleOrder
from training.engine.task import Samples, Task
from training.engine.world import join
from training.recipes.masked_lm.objective import MaskedTokens
from training.recipes.masked_lm.sequences import UNMASKED, Masked, with_header

WARM_UP_STEPS, LEARNING_RATE, BERT_VOCABULARY = 2, 3e-4, 30522


@dataclass(frozen=True)
class Trial:
    layers: int
    width: int
    heads: int
    batch_size: int
    length: int
    timed_steps: int
    is_bert: int = 0

    @property
    def steps(self) -> int:
        """The last one only ends the timing, so that neither side's final save is counted."""
        return WARM_UP_STEPS + self.timed_steps + 1


class Clock:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._times: list[float] = []

    def step_begins(self, done: int) -> None:
        if done in (WARM_UP_STEPS, self._trial.steps - 1):
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            self._times.append(time.perf_counter())

    def tokens_per_second(self) -> float:
        trial, (began, ended) = self._trial, self._times
        return trial.timed_steps * trial.batch_size * trial.length / (ended - began)


def with_runyard(trial: Trial, model: PreTrainedModel, rows: Any, clock: Clock, folder: Path) -> list[float]:
    os.environ["RUNYARD_METRICS"] = str(folder / "metrics.jsonl")

    class InOrder(SampleOrder):
        def take(self, position: int, length: int) -> list[int]:
            clock.step_begins(position // length)
            return list(range(position, position + length))

    settings = {"max_steps": trial.steps, "batch_size": trial.batch_size, "schedule": "constant"}
    params = CausalLMParams.model_validate(settings | {"warmup_steps": 0, "weight_decay": 0, "eval_every": 0})
    with join() as world:
        objective = MaskedTokens(model) if trial.is_bert else next_token.NextToken(model)
        task = Task(
            model=model,
            objective=objective.to(world.device),
            tokenizer=None,
            samples=_samples(trial, rows, folder),
            order=InOrder(len(rows), 0),
            summed_loss=building.summed_loss if trial.is_bert else next_token.summed_loss,
            evaluate=None,
            learning_rate=LEARNING_RATE,
            micro_batch_size=trial.batch_size,
        )
        loop.run(task, params, folder, world, None)
    records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [record["train/loss"] for record in records if "train/loss" in record]


def _samples(trial: Trial, rows: Any, folder: Path) -> Samples:
    if not trial.is_bert:
        write_windows(folder / "data", (Tokens(row, row, "") for row in rows))
        return Windows.open(folder / "data")
    write_windows(folder / "data", (with_header(row, row, len(row), UNMASKED) for row in rows))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map(str, range(5, BERT_VOCABULARY))]
    tokenizer = BertTokenizer({word: number for number, word in enumerate(words)})
    return Masked(Windows.open(folder / "data").window, "", tokenizer, 0.15, 0)


def _trainers_rows(trial: Trial, rows: Any, folder: Path) -> Any:
    """BERT's have our masks, drawn before the clock starts."""
    if not trial.is_bert:
        # Nothing predicts a row's first token, but Trainer would count its label in the mean.
        first = torch.tensor([0])
        return [
            {"input_ids": row, "labels": row.index_fill(0, first, IGNORED)} for row in torch.from_numpy(rows)
        ]
    masked = _samples(trial, rows, folder).batch(range(len(rows))).tensors
    labels = torch.full_like(masked["input_ids"], IGNORED).put_(masked["places"], masked["hidden"])
    return [{"input_ids": ids, "labels": own} for ids, own in zip(masked["input_ids"], labels, strict=True)]


def with_trainer(trial: Trial, model: PreTrainedModel, rows: Any, clock: Clock, folder: Path) -> list[float]:
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Timing(TrainerCallback):
        def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            clock.step_begins(state.global_step)

    arguments = TrainingArguments(
        str(folder),
        max_steps=trial.steps,
        per_device_train_batch_size=trial.batch_size,
        train_sampling_strategy="sequential",
        learning_rate=LEARNING_RATE,
        lr_scheduler_type="constant",
        adam_beta2=0.95,
        optim="adamw_torch_fused",
        bf16=torch.cuda.is_available(),
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    data = _trainers_rows(trial, rows, folder)
    trainer = Trainer(model, arguments, train_dataset=data, callbacks=[Timing()])
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


CONTENDERS = {"Runyard": with_runyard, "Trainer": with_trainer}


def _model(trial: Trial) -> PreTrainedModel:
    if trial.is_bert:
        config = bert_config(trial.layers, trial.width, BERT_VOCABULARY, num_attention_heads=trial.heads)
        set_dropout(config, 0.0)
        return BertForMaskedLM(config)
    shape: dict[str, Any] = {"n_layer": trial.layers, "n_embd": trial.width, "n_head": trial.heads}
    return GPT2LMHeadModel(GPT2Config(**shape, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, use_cache=False))


def main(name: str, numbers: Sequence[str]) -> None:
    trial = Trial(*map(int, numbers))
    torch.manual_seed(0)
    model = _model(trial)
    # Words follow Zipf's law, which gives the model something to learn. BERT's first five are special.
    words = np.random.RandomState(0).zipf(1.2, (trial.steps * trial.batch_size, trial.length))
    rows = 5 + words % (BERT_VOCABULARY - 5) if trial.is_bert else words % 50257
    clock = Clock(trial)
    with tempfile.TemporaryDirectory() as folder:
        losses = CONTENDERS[name](trial, model, rows, clock, Path(folder))
    peak = torch.cuda.max_memory_allocated() or 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({"speed": clock.tokens_per_second(), "peak": peak, "losses": losses}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
