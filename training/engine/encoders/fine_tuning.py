"""What fine-tuning is like on any task: its beginning, its loop, its predictions and its reports."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel

from training.catalog.encoders import FineTuningParams
from training.engine import loop
from training.engine.checkpoints import Checkpoint
from training.engine.console import say
from training.engine.encoders.building import first_micro_batch, model_inputs, summed_loss
from training.engine.encoders.examples import Examples
from training.engine.encoders.origins import Origin, find_origin
from training.engine.encoders.settling import settle
from training.engine.folders import writing
from training.engine.randomness import SampleOrder
from training.engine.resume import check_params, check_same_data, find_checkpoint, new_run_advice
from training.engine.task import Task, on_device
from training.engine.world import World, machine_scratch

IDENTITY = ("model", "tokenizer", "seed", "optimizer", "task")
_PROGRESS_SECONDS = 15


@contextmanager
def beginning(
    params: FineTuningParams, results: Path, world: World
) -> Iterator[tuple[Origin, Checkpoint | None]]:
    """What was fetched for it lasts as long as the block."""
    checkpoint = find_checkpoint(params, params.resume_from, results, world)
    with machine_scratch(world) as scratch:
        yield find_origin(params, checkpoint, scratch, world), checkpoint


class Head(nn.Module):
    """A model with its task's summed loss."""

    def __init__(self, model: PreTrainedModel, loss: Callable[[Any, dict[str, Tensor]], Tensor]) -> None:
        super().__init__()
        self.model, self._loss = model, loss

    def forward(self, tensors: dict[str, Tensor]) -> Tensor:
        return self._loss(self.model(**model_inputs(self.model, tensors)), tensors)


def fine_tune(
    head: Head,
    origin: Origin,
    train: Examples,
    evaluate: Callable[[int], dict[str, float]],
    params: FineTuningParams,
    usual_duration: str,
    checkpoint: Checkpoint | None,
    results: Path,
    world: World,
) -> None:
    with world.together():
        params, stepping = settle(params, usual_duration, train.__len__)
        if checkpoint and params.max_steps:
            check_params(checkpoint, params, IDENTITY)
            check_same_data(checkpoint, train.fingerprint, new_run_advice(params))
    head.to(world.device)
    task = Task(
        model=head.model,
        objective=head,
        tokenizer=origin.tokenizer,
        samples=train,
        order=SampleOrder(len(train), params.seed),
        summed_loss=summed_loss,
        evaluate=evaluate,
        learning_rate=params.learning_rate or 0,
        micro_batch_size=params.micro_batch_size or first_micro_batch(head.model, params),
        saves_result=params.save_model,
        **stepping,
    )
    loop.run(task, params, results, world, checkpoint)


def predict(
    model: PreTrainedModel,
    examples: Examples,
    size: int,
    world: World,
    read: Callable[[Any, Sequence[int]], list[Any]],
) -> list[Any]:
    """For each example, the JSON value that `read` takes from the model's output for a batch of them."""
    by_length = sorted(range(len(examples)), key=lambda index: -len(examples.rows[index].ids))
    own = world.share(by_length)
    found: list[tuple[int, Any]] = []
    said_at = time.monotonic()
    for start in range(0, len(own), size):
        if time.monotonic() - said_at > _PROGRESS_SECONDS:
            say(f"Evaluating: {start / len(own):.0%} done")
            said_at = time.monotonic()
        indices = own[start : start + size]
        output = model(**model_inputs(model, on_device(examples.batch(indices), model)))
        found += zip(indices, read(output, indices), strict=True)
    everyone = dict(pair for part in world.gather(found) for pair in part)
    return [everyone[index] for index in range(len(examples))]


def report(results: Path, files: dict[str, Any], world: World) -> None:
    """Each as JSON, appearing whole."""

    def write() -> None:
        for name, content in files.items():
            with writing(results / name):
                draft = results / f".{name}.partial"
                draft.write_text(json.dumps(content, indent=1) + "\n")
                draft.rename(results / name)

    world.on_leader(write)
