"""Slides a window over each context, and finds the best answer in the model's output for a window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from training.catalog.squad import SquadParams
from training.engine.console import UserError
from training.engine.encoders.examples import Examples, Sequenced
from training.recipes.squad.data import Question

_QUESTIONS_AT_ONCE = 1024


@dataclass(frozen=True)
class Window:
    question: int
    sequence: Sequenced
    first: int
    """The place of its first token of the context."""
    characters: NDArray[np.int32]
    """Where each of those tokens begins and ends in the context."""


def slide(questions: list[Question], tokenizer: PreTrainedTokenizerBase, params: SquadParams) -> list[Window]:
    windows: list[Window] = []
    for start in range(0, len(questions), _QUESTIONS_AT_ONCE):
        part = questions[start : start + _QUESTIONS_AT_ONCE]
        encoded = tokenizer(
            [each.text.strip() for each in part], [each.context for each in part], verbose=False
        )
        if not encoded.encodings:
            raise UserError("tokenizer: it has no tokenizer.json, so it cannot tell where a token stands.")
        for number, encoding in enumerate(encoded.encodings, start):
            if 1 not in encoding.sequence_ids:
                raise UserError(f"{questions[number].origin or 'context'}: the context has no tokens.")
            windows += _windows(number, encoding, params)
    return windows


def _windows(number: int, encoding: Any, params: SquadParams) -> Iterator[Window]:
    parts = np.array([-1 if part is None else part for part in encoding.sequence_ids])
    asked, context = np.flatnonzero(parts == 0), np.flatnonzero(parts == 1)
    longest = min(params.max_question_length, params.max_length // 2)
    before = np.setdiff1d(np.arange(context[0]), asked[longest:])
    after = np.arange(context[-1] + 1, len(parts))
    room = params.max_length - len(before) - len(after)
    shared = min(params.stride, room // 2)
    ids, segments, characters = (
        np.array(each, np.int32) for each in (encoding.ids, encoding.type_ids, encoding.offsets)
    )
    for start in range(0, max(1, len(context) - shared), room - shared):
        own = context[start : start + room]
        places = np.concatenate([before, own, after])
        sequence = Sequenced(ids[places], len(places) - int(np.count_nonzero(segments[places])))
        yield Window(number, sequence, len(before), characters[own])


def examples_of(windows: list[Window], pad_id: int | None, answered: Sequence[Question] = ()) -> Examples:
    labels = [_answer_places(window, answered[window.question]) if answered else (0, 0) for window in windows]
    return Examples([window.sequence for window in windows], np.array(labels, np.int64), pad_id or 0)


def _answer_places(window: Window, question: Question) -> tuple[int, int]:
    """That of [CLS] unless the whole answer is in the window."""
    answer, start = question.answers[0], question.start
    if start < 0 or not question.context.startswith(answer, start):
        found = question.context[start : start + len(answer)]
        raise UserError(
            f"{question.origin}: the context has {found!r} at {start}, not the answer {answer!r}."
        )
    start, end = start + len(answer) - len(answer.lstrip()), start + len(answer.rstrip())
    begins, ends = window.characters.T
    inside = np.flatnonzero((ends > start) & (begins < end))
    if not len(inside) or begins[0] > start or ends[-1] < end:
        return 0, 0
    return window.first + int(inside[0]), window.first + int(inside[-1])


def best_span(window: Window, starts: Tensor, ends: Tensor, longest: int) -> tuple[float, int, int]:
    """Its summed logits, and its characters in the context."""
    count = len(window.characters)
    own = slice(window.first, window.first + count)
    allowed = torch.ones(count, count, dtype=torch.bool).triu().tril(longest - 1)
    sums = (starts[own, None] + ends[None, own]).masked_fill(~allowed, -torch.inf)
    first, last = divmod(int(sums.argmax()), count)
    return float(sums[first, last]), int(window.characters[first, 0]), int(window.characters[last, 1])
