"""Rows of data as BERT's sequences, and those as masked batches.

The cache holds plain windows of ids, so each sequence goes in behind two more: where its second segment
begins, and its kind.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from training.catalog.masked_lm import MaskedLMParams
from training.engine.console import UserError
from training.engine.data import packing
from training.engine.data.hdf5 import Pair
from training.engine.data.records import IGNORED, Row, Tokens
from training.engine.data.windows import Integers, Window
from training.engine.encoders.examples import Sequenced, padded
from training.engine.streaming.pieces import Piece
from training.engine.task import Batch

# The first two are BERT's next-sentence labels, on sequences that are masked already.
FOLLOWS, IS_RANDOM, UNMASKED = 0, 1, 2
_HEADER = 2
_ROWS_AT_ONCE = 256
_AS_MASK, _AS_OTHER_TOKEN = 0.8, 0.1


def cut(
    piece: Piece, tokenizer: PreTrainedTokenizerBase, params: MaskedLMParams, vocabulary: int
) -> Iterator[Tokens]:
    if piece.is_masked:
        for row in piece.rows():
            yield _premasked(row, params.max_length, vocabulary)
        return
    room, special = params.max_length - 2, tokenizer.all_special_ids
    bodies = _bodies(piece.rows(), tokenizer, vocabulary)
    if params.group_method == "concat":
        bodies = _joined(bodies, tokenizer.sep_token_id, room)
    for body in bodies:
        if not np.isin(body[:room], special).all():
            ids = np.concatenate([[tokenizer.cls_token_id], body[:room], [tokenizer.sep_token_id]])
            yield with_header(ids, ids, len(ids), UNMASKED)


def _premasked(row: Row, length: int, vocabulary: int) -> Tokens:
    assert isinstance(row, Pair)
    if len(row.ids) > length:
        raise UserError(f"{row.origin}: has {len(row.ids)} tokens, and max_length is {length}.")
    [checked] = packing.as_given([row], None, None, vocabulary)
    return with_header(checked.ids, checked.labels, row.second_start, IS_RANDOM if row.is_random else FOLLOWS)


def with_header(ids: Integers, labels: Integers, second_start: int, kind: int) -> Tokens:
    header = np.array([second_start, kind], np.int64)
    return Tokens(np.concatenate([header, ids]), np.concatenate([header, labels]), "")


def _bodies(rows: Iterator[Row], tokenizer: PreTrainedTokenizerBase, vocabulary: int) -> Iterator[Integers]:
    """The ids of each row, without [CLS] and [SEP] around them."""
    opening, rows = packing.peek(rows)
    if opening and not isinstance(opening[0], str):
        for row in packing.as_given(rows, None, None, vocabulary):
            first, last = row.ids[0] == tokenizer.cls_token_id, row.ids[-1] == tokenizer.sep_token_id
            yield row.ids[int(first) : len(row.ids) - int(last)]
        return
    texts = packing.only_text(rows)
    while batch := list(islice(texts, _ROWS_AT_ONCE)):
        for ids in tokenizer(batch, add_special_tokens=False, verbose=False).input_ids:
            yield np.array(ids, np.int64)


def _joined(bodies: Iterable[Integers], separator: int, room: int) -> Iterator[Integers]:
    pending = np.empty(0, np.int64)
    for body in bodies:
        pending = np.concatenate([pending, [separator], body]) if len(pending) else body.astype(np.int64)
        whole = len(pending) - len(pending) % room
        yield from pending[:whole].reshape(-1, room)
        pending = pending[whole:]
    yield pending


@dataclass(frozen=True)
class Masked:
    """The masks are drawn from the seed and the sample's index, so they are new in each epoch."""

    window: Callable[[int], Window]
    fingerprint: str
    tokenizer: PreTrainedTokenizerBase
    probability: float
    seed: int

    def batch(self, indices: Sequence[int]) -> Batch:
        special, rows, kinds, all_labels = np.array(self.tokenizer.all_special_ids), [], [], []
        for index in indices:
            stored, targets = self.window(index)
            (second_start, kind), ids, labels = stored[:_HEADER], stored[_HEADER:], targets[_HEADER - 1 :]
            if kind == UNMASKED:
                labels = self._mask(ids, special, np.random.RandomState([self.seed, *divmod(index, 2**32)]))
            rows.append(Sequenced(ids, int(second_start)))
            kinds.append(int(kind))
            all_labels.append(labels)
        tensors = padded(rows, self.tokenizer.pad_token_id or 0)
        grid = np.full(tensors["input_ids"].shape, IGNORED, np.int64)
        for number, labels in enumerate(all_labels):
            grid[number, : len(labels)] = labels
        # Found here, since picking them on the GPU would wait for it.
        places = np.flatnonzero(grid != IGNORED)
        arrays = {"places": places, "hidden": grid.flat[places], "kinds": np.array(kinds)}
        arrays["masks_per_row"] = (grid != IGNORED).sum(1)
        tensors |= {name: torch.from_numpy(array) for name, array in arrays.items()}
        return Batch(tensors, targets=len(places), tokens=sum(len(row.ids) for row in rows))

    def _mask(self, ids: Integers, special: Integers, random: np.random.RandomState) -> Integers:
        """Changes `ids` as BERT's paper says, and returns the labels."""
        candidates = np.flatnonzero(~np.isin(ids, special))
        chosen = random.permutation(candidates)[: max(1, round(self.probability * len(candidates)))]
        labels = np.full(len(ids), IGNORED, np.int64)
        labels[chosen] = ids[chosen]
        lots = random.random_sample(len(chosen))
        others = random.randint(len(self.tokenizer), size=len(chosen))
        kept_or_other = np.where(lots < _AS_MASK + _AS_OTHER_TOKEN, others, ids[chosen])
        ids[chosen] = np.where(lots < _AS_MASK, self.tokenizer.mask_token_id, kept_or_other)
        return labels
