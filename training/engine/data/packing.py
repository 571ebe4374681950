"""Cuts rows into windows: text is tokenised and packed, tokenised rows stay as they are."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
from transformers import PreTrainedTokenizerBase

from training.engine.console import UserError
from training.engine.data.records import Row, Tokens
from training.engine.data.sources import Split

CHARACTERS_AT_ONCE = 2**18
ROWS_EXAMINED = 1000


def holds_text(split: Split) -> bool:
    first = next(split.rows(quietly=True), None)
    if first is None:
        raise UserError(f"There is no text in {split.description}.")
    return isinstance(first, str)


def holds_documents(split: Split) -> bool:
    return are_documents(islice(texts(split, quietly=True), ROWS_EXAMINED))


def are_documents(rows: Iterable[str]) -> bool:
    """Rows with line breaks in them are documents; others are the lines of a running text."""
    return any("\n" in text.strip() for text in rows)


def peek(rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    """The first rows, and all of them."""
    opening = list(islice(rows, ROWS_EXAMINED))
    return opening, chain(opening, rows)


def texts(split: Split, quietly: bool = False) -> Iterator[str]:
    return only_text(split.rows(quietly))


def only_text(rows: Iterable[Row]) -> Iterator[str]:
    for row in rows:
        if not isinstance(row, str):
            raise UserError(f"{row.origin}: has token ids, but the rows before it have text.")
        yield row


def as_lines(rows: Iterable[str]) -> Iterator[str]:
    return (row.rstrip("\n") + "\n" for row in rows)


def packed(
    rows: Iterable[str], tokenizer: PreTrainedTokenizerBase, length: int, eos: bool
) -> Iterator[Tokens]:
    """Full windows, then the rest. Each row ends in the end-of-text token if `eos`, else in a newline."""
    end = tokenizer.eos_token_id
    if eos and end is None:
        raise UserError("separator: the tokenizer has no end-of-text token; set separator to newline.")
    pending: list[int] = []
    for batch in _batches(rows if eos else as_lines(rows)):
        for ids in tokenizer(
            batch, add_special_tokens=eos, return_attention_mask=False, verbose=False
        ).input_ids:
            pending += ids
            if eos and ids[-1:] != [end]:
                pending.append(end)
        whole = len(pending) - len(pending) % length
        for window in np.array(pending[:whole], np.int64).reshape(-1, length):
            yield Tokens(window, window, "")
        del pending[:whole]
    rest = np.array(pending, np.int64)
    yield Tokens(rest, rest, "")


def as_given(
    rows: Iterable[Row], length: int | None, positions: int | None, vocabulary: int
) -> Iterator[Tokens]:
    """Each row whole, or in pieces of `length` if that is set."""
    for row in rows:
        if isinstance(row, str):
            raise UserError(f"The data mixes token ids with text, such as {row[:40]!r}.")
        if (largest := max(row.ids.max(), row.labels.max())) >= vocabulary:
            raise UserError(
                f"{row.origin}: token id {largest} is beyond the vocabulary of {vocabulary:,}. "
                "The data was tokenised for another model or tokenizer."
            )
        if not length and positions and len(row.ids) > positions:
            raise UserError(
                f"{row.origin}: has {len(row.ids):,} tokens, and the model has {positions:,} positions. "
                "Set max_length to cut the rows into pieces."
            )
        step = length or len(row.ids)
        for start in range(0, len(row.ids), step):
            yield Tokens(row.ids[start : start + step], row.labels[start : start + step], row.origin)


def joined(rows: Iterable[Tokens], length: int) -> Iterator[Tokens]:
    """Rows of at most `length` tokens, end to end, as full windows and then the rest."""
    ids = labels = np.empty(0, np.int64)
    for row in rows:
        ids, labels = np.concatenate([ids, row.ids]), np.concatenate([labels, row.labels])
        if len(ids) >= length:
            yield Tokens(ids[:length], labels[:length], row.origin)
            ids, labels = ids[length:], labels[length:]
    yield Tokens(ids, labels, "")


def _batches(rows: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    characters = 0
    for row in rows:
        batch.append(row)
        characters += len(row)
        if characters >= CHARACTERS_AT_ONCE:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
