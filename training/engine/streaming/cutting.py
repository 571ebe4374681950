"""Turns a piece's rows into full windows, whether they are text or token ids."""

from collections.abc import Iterable, Iterator

from transformers import PreTrainedTokenizerBase

from training.engine.console import UserError
from training.engine.data import packing
from training.engine.data.records import Tokens
from training.engine.streaming.pieces import Piece


def cut(
    piece: Piece, tokenizer: PreTrainedTokenizerBase | None, length: int, vocabulary: int
) -> Iterator[Tokens]:
    opening, rows = packing.peek(piece.rows())
    if not opening or not isinstance(opening[0], str):
        return packing.joined(packing.as_given(rows, length, None, vocabulary), length)
    if tokenizer is None:
        raise UserError(f"tokenizer: {piece.description} is text, and this run has no tokenizer. Name one.")
    ends_documents = piece.holds_documents or packing.are_documents(packing.only_text(opening))
    eos = ends_documents and tokenizer.eos_token_id is not None
    return packing.packed(packing.only_text(rows), tokenizer, length, eos)


def sample_text(pieces: Iterable[Piece]) -> Iterator[str] | None:
    """Text to train a tokenizer on, or None if the data begins with token ids."""
    opening, rows = packing.peek(row for piece in pieces for row in piece.rows(quietly=True))
    if not opening:
        raise UserError("train_data: there is no text in it.")
    return packing.as_lines(packing.only_text(rows)) if isinstance(opening[0], str) else None
