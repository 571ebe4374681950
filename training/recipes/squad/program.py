"""The recipe from start to end."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import MODEL_FOR_QUESTION_ANSWERING_MAPPING, PreTrainedModel

from runyard import track
from training.catalog.squad import ANSWER, DEFAULT_DURATION, SquadParams
from training.engine.console import UserError, say
from training.engine.encoders import building
from training.engine.encoders.fine_tuning import Head, beginning, fine_tune, predict, report
from training.engine.program import run_program
from training.engine.world import World
from training.recipes.squad.data import Question, QuestionSource
from training.recipes.squad.scores import scores
from training.recipes.squad.windows import Window, best_span, examples_of, slide

HELD_OUT_SHARE, MAX_HELD_OUT = 0.05, 1000


def squad(params: SquadParams, results: Path, world: World) -> None:
    if params.question:
        params = params.model_copy(update={"max_steps": 0})
    with world.together():
        train, dev = _read(params)
    with beginning(params, results, world) as (origin, checkpoint), world.together():
        tokenizer = building.checked_tokenizer(origin, params.max_length)
        training = examples_of(slide(train, tokenizer, params), tokenizer.pad_token_id, train)
        windows = slide(dev, tokenizer, params)
        model = building.build(MODEL_FOR_QUESTION_ANSWERING_MAPPING, origin, params, params.max_steps != 0)
    answer = partial(_answers, model, dev, windows, tokenizer.pad_token_id, params, world)

    def evaluate(size: int) -> dict[str, float]:
        began = time.perf_counter()
        predictions = answer(size)
        seconds = time.perf_counter() - began
        exact_match, f1 = scores(predictions, [question.answers for question in dev])
        figures = {"exact_match": exact_match, "f1": f1, "inferences_per_second": len(windows) / seconds}
        by_id = dict(zip((question.id for question in dev), predictions, strict=True))
        report(results, {"scores.json": figures, "predictions.json": by_id}, world)
        return {f"eval/{name}": value for name, value in figures.items()}

    if not params.question:
        head = Head(model, _summed_loss)
        fine_tune(head, origin, training, evaluate, params, DEFAULT_DURATION, checkpoint, results, world)
        return
    torch.nn.Module.to(model.eval(), world.device)
    with torch.no_grad():
        [found] = answer(params.micro_batch_size or building.first_micro_batch(model, params))
    track.text(ANSWER, found, 0)
    say(f"Answer: {found}")


def _read(params: SquadParams) -> tuple[list[Question], list[Question]]:
    if params.question and params.context:
        return [], [Question("", params.question, params.context)]
    given = QuestionSource("eval_data", params.eval_data) if params.eval_data else None
    if params.max_steps == 0:
        train, dev = [], (given or QuestionSource("train_data", params.train_data)).read("validation", "test")
    else:
        source = QuestionSource("train_data", params.train_data)
        train = source.read("train")
        if given or source.is_divided:
            dev = (given or source).read("validation", "test")
        else:
            train, dev = _held_out(train)
    dev = dev[: params.max_eval_samples]
    seen: set[str] = set()
    for question in dev:
        if question.id in seen:
            raise UserError(f"{question.origin}: an earlier question has the id {question.id!r} too.")
        seen.add(question.id)
    say(f"Questions: {len(train):,} to train on, {len(dev):,} to evaluate on.")
    return train, dev


def _held_out(questions: list[Question]) -> tuple[list[Question], list[Question]]:
    """Whole contexts, so that the model has read none of them."""
    count = min(MAX_HELD_OUT, max(1, int(HELD_OUT_SHARE * len(questions))))
    contexts = {question.context for question in questions[-count:]}
    train = [question for question in questions if question.context not in contexts]
    if not train:
        raise UserError(
            "eval_data: train_data has too few contexts to hold any out. Name some to evaluate on."
        )
    return train, [question for question in questions if question.context in contexts]


def _summed_loss(output: Any, tensors: dict[str, Tensor]) -> Tensor:
    logits = torch.stack([output.start_logits, output.end_logits], dim=2).float()
    if "attention_mask" in tensors:  # or the loss would depend on which windows share a pass
        logits = logits.masked_fill(tensors["attention_mask"][..., None] == 0, -torch.inf)
    return F.cross_entropy(logits, tensors["labels"], reduction="sum") / 2


def _answers(
    model: PreTrainedModel,
    questions: list[Question],
    windows: list[Window],
    pad_id: int | None,
    params: SquadParams,
    world: World,
    size: int,
) -> list[str]:
    def spans(output: Any, indices: Sequence[int]) -> list[tuple[float, int, int]]:
        rows = zip(indices, output.start_logits.float().cpu(), output.end_logits.float().cpu(), strict=True)
        return [
            best_span(windows[index], starts, ends, params.max_answer_length) for index, starts, ends in rows
        ]

    best: dict[int, list[Any]] = {}
    for window, span in zip(
        windows, predict(model, examples_of(windows, pad_id), size, world, spans), strict=True
    ):
        best[window.question] = max(best.get(window.question, span), span)
    return [each.context[best[number][1] : best[number][2]].strip() for number, each in enumerate(questions)]


def main(argv: Sequence[str] | None = None) -> int:
    return run_program(squad, SquadParams, argv)
