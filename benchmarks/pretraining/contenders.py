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
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedModel

WARM_UP_STEPS, LEARNING_RATE = 2, 3e-4


@dataclass(frozen=True)
class Trial:
    layers: int
    width: int
    heads: int
    batch_size: int
    length: int
    timed_steps: int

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
    from training.catalog.causal_lm import CausalLMParams
    from training.engine import loop, next_token
    from training.engine.data.records import Tokens
    from training.engine.data.windows import Windows, write_windows
    from training.engine.randomness import SampleOrder
    from training.engine.task import Task
    from training.engine.world import join

    class InOrder(SampleOrder):
        def take(self, position: int, length: int) -> list[int]:
            clock.step_begins(position // length)
            return list(range(position, position + length))

    write_windows(folder / "data", (Tokens(row, row, "") for row in rows))
    settings = {"max_steps": trial.steps, "batch_size": trial.batch_size, "schedule": "constant"}
    params = CausalLMParams.model_validate(settings | {"warmup_steps": 0, "weight_decay": 0, "eval_every": 0})
    with join() as world:
        task = Task(
            model=model,
            objective=next_token.NextToken(model).to(world.device),
            tokenizer=None,
            samples=Windows.open(folder / "data"),
            order=InOrder(len(rows), 0),
            summed_loss=next_token.summed_loss,
            evaluate=None,
            learning_rate=LEARNING_RATE,
            micro_batch_size=trial.batch_size,
        )
        loop.run(task, params, folder, world, None)
    records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [record["train/loss"] for record in records if "train/loss" in record]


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
    data: Any = [{"input_ids": row, "labels": row} for row in torch.from_numpy(rows)]
    trainer = Trainer(model, arguments, train_dataset=data, callbacks=[Timing()])
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


CONTENDERS = {"Runyard": with_runyard, "Trainer": with_trainer}


def main(name: str, numbers: Sequence[str]) -> None:
    trial = Trial(*map(int, numbers))
    torch.manual_seed(0)
    shape: dict[str, Any] = {"n_layer": trial.layers, "n_embd": trial.width, "n_head": trial.heads}
    model = GPT2LMHeadModel(GPT2Config(**shape, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, use_cache=False))
    # Words follow Zipf's law, which gives the model something to learn.
    rows = np.random.RandomState(0).zipf(1.2, (trial.steps * trial.batch_size, trial.length)) % 50257
    clock = Clock(trial)
    with tempfile.TemporaryDirectory() as folder:
        losses = CONTENDERS[name](trial, model, rows, clock, Path(folder))
    peak = torch.cuda.max_memory_allocated() or 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({"speed": clock.tokens_per_second(), "peak": peak, "losses": losses}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
