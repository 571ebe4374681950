"""The recipe from start to end."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import (
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from training.catalog.glue import SCORE, TASKS, GlueParams, GlueTask, task_key
from training.engine.console import UserError, say
from training.engine.encoders import building
from training.engine.encoders.examples import Examples, Sequenced
from training.engine.encoders.fine_tuning import Head, beginning, fine_tune, predict, report
from training.engine.program import run_program
from training.engine.world import World
from training.recipes.glue.data import Row, read_splits
from training.recipes.glue.metrics import METRICS

USUAL_LENGTH = 256
_ROWS_AT_ONCE = 4096


def glue(params: GlueParams, results: Path, world: World) -> None:
    task, trains = TASKS[params.task], params.max_steps != 0
    with world.together():
        train, dev = _read(params, task)
    with beginning(params, results, world) as (origin, checkpoint), world.together():
        params = _with_defaults(params, task, origin.config)
        tokenizer = building.checked_tokenizer(origin, params.max_length or 0)
        tuned_on = task_key(getattr(origin.config, "finetuning_task", None))
        is_its_own = tuned_on == params.task
        if not trains and tuned_on in TASKS and not is_its_own:
            say(f"{origin.name} was fine-tuned on {TASKS[tuned_on].title}, not on {task.title}.")
        outputs = _name_outputs(origin.config, params.task, keeps_head=is_its_own or not trains)
        model = building.build(
            MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
            origin,
            params,
            trains,
            new_head=trains and not is_its_own,
        )
    encode = partial(_encoded, tokenizer=tokenizer, length=params.max_length, outputs=outputs)
    evaluate = partial(
        _evaluate, model, task, {name: encode(rows) for name, rows in dev.items()}, results, world
    )
    head = Head(model, lambda output, tensors: _summed_loss(output.logits, tensors["labels"]))
    fine_tune(head, origin, encode(train), evaluate, params, f"{task.epochs}ep", checkpoint, results, world)


def _read(params: GlueParams, task: GlueTask) -> tuple[list[Row], dict[str, list[Row]]]:
    train: list[Row] = []
    if params.max_steps != 0:
        train = read_splits("train_data", params.train_data, params.task, ("train",))["train"]
        if not params.eval_data and Path(params.train_data).expanduser().is_file():
            raise UserError("eval_data: train_data is one file, so name another to evaluate on.")
    parameter = "eval_data" if params.eval_data else "train_data"
    dev = read_splits(parameter, params.eval_data or params.train_data, params.task, task.dev_files)
    dev = {name: rows[: params.max_eval_samples] for name, rows in dev.items()}
    counts = {"train": train, **dev}.items()
    say(f"Rows of {task.title}: " + ", ".join(f"{len(rows):,} {name}" for name, rows in counts if rows))
    return train, dev


def _with_defaults(params: GlueParams, task: GlueTask, config: PreTrainedConfig) -> GlueParams:
    usual = {
        name: getattr(task, name) for name in ("batch_size", "learning_rate", "weight_decay", "eval_every")
    }
    usual["max_length"] = min(USUAL_LENGTH, config.max_position_embeddings)
    changes = {name: value for name, value in usual.items() if getattr(params, name) is None}
    if not task.classes and params.precision == "auto":
        changes["precision"] = "fp32"  # 16 bits would tie many similarities
    return params.model_copy(update=changes)


def _name_outputs(config: PreTrainedConfig, key: str, keeps_head: bool) -> list[int]:
    """The model's output for each class. A trained one may have them in an order of its own."""
    classes = TASKS[key].classes
    own = [str(name).lower() for _, name in sorted((config.id2label or {}).items())]
    names = own if keeps_head and sorted(own) == sorted(classes) else list(classes) or ["similarity"]
    config.id2label = dict(enumerate(names))
    config.label2id = {name: number for number, name in enumerate(names)}
    config.finetuning_task, config.problem_type = key, None
    return [names.index(name) for name in classes]


def _encoded(
    rows: list[Row], tokenizer: PreTrainedTokenizerBase, length: int | None, outputs: list[int]
) -> Examples:
    sequences: list[Sequenced] = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        columns = map(list, zip(*(row.texts for row in rows[start : start + _ROWS_AT_ONCE]), strict=True))
        encoded = tokenizer(*columns, truncation=True, max_length=length, return_token_type_ids=True)
        sequences += map(Sequenced.of, encoded.input_ids, encoded.token_type_ids)
    labels = [outputs[int(row.label)] if outputs else row.label for row in rows]
    return Examples(
        sequences, np.array(labels, np.int64 if outputs else np.float32), tokenizer.pad_token_id or 0
    )


def _summed_loss(logits: Tensor, labels: Tensor) -> Tensor:
    if labels.is_floating_point():
        return F.mse_loss(logits[:, 0].float(), labels, reduction="sum")
    return F.cross_entropy(logits.float(), labels, reduction="sum")


def _evaluate(
    model: PreTrainedModel, task: GlueTask, dev: dict[str, Examples], results: Path, world: World, size: int
) -> dict[str, float]:
    metrics: dict[str, float] = {}
    losses: dict[str, float] = {}
    predicted: dict[str, list[Any]] = {}
    for name, examples in dev.items():
        logits = torch.tensor(predict(model, examples, size, world, lambda output, _: output.logits.tolist()))
        with world.together():
            if not logits.isfinite().all():
                raise UserError(
                    "The model's outputs are not finite, so it has no score. Lower learning_rate."
                )
        predictions = (logits.argmax(1) if task.classes else logits[:, 0]).numpy()
        suffix = "_mismatched" if name.endswith("_mismatched") else ""
        loss = float(_summed_loss(logits, torch.from_numpy(examples.labels)))
        losses[f"eval/loss{suffix}"] = loss / len(logits)
        metrics |= {
            f"eval/{each}{suffix}": METRICS[each](examples.labels, predictions) for each in task.metrics
        }
        names = model.config.id2label or {}
        predicted[name] = [names[each] if task.classes else each for each in predictions.tolist()]
    series = losses | metrics | {SCORE: fmean(metrics.values())}
    scores = {name.removeprefix("eval/"): value for name, value in series.items()}
    report(results, {"scores.json": scores, "predictions.json": predicted}, world)
    return series


def main(argv: Sequence[str] | None = None) -> int:
    return run_program(glue, GlueParams, argv)
