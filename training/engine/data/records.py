"""Picks the text or the token ids out of a record, whichever format it came from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from training.engine.console import UserError

IGNORED = -100
"""The label of a token that is not scored, as in transformers."""
TOKEN_COLUMNS = ["input_ids", "attention_mask", "labels"]


@dataclass(frozen=True)
class Tokens:
    """An already tokenised row without its padding. `labels[i]` is what should stand at position i."""

    ids: NDArray[np.int64]
    labels: NDArray[np.int64]
    origin: str


Row = str | Tokens


def same_name(found: str, wanted: str) -> bool:
    return found.strip().casefold() == wanted.casefold()


def choose_columns(names: Iterable[str], wanted: str | None, origin: str) -> list[str]:
    """The token columns, else the one column with the text."""
    names = list(names)
    if "input_ids" in names and wanted in (None, "input_ids"):
        return [name for name in TOKEN_COLUMNS if name in names]
    if (wanted or "text") in names:
        return [wanted or "text"]
    if matches := [name for name in names if same_name(name, wanted or "text")]:
        return matches[:1]
    raise no_such_column(names, wanted, origin)


def no_such_column(names: list[str], wanted: str | None, origin: str) -> UserError:
    found = ", ".join(repr(name[:30]) for name in names[:12]) or "none"
    return UserError(
        f"{origin}: there is no column {wanted or 'text'!r} (found {found}). "
        "Set text_column to the one that holds the text."
    )


def to_row(record: Mapping[str, Any], columns: list[str], origin: str) -> Row:
    if columns[0] not in record:
        raise UserError(f"{origin}: has no {columns[0]!r}, unlike the rows before it.")
    value = record[columns[0]]
    if value is None:
        return ""
    if columns[0] == "input_ids":
        return _tokens(record, origin)
    if not isinstance(value, str):
        raise UserError(f"{origin}: {columns[0]!r} should be text but is {str(value)[:40]}.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise UserError(f"{origin}: the text has half of a UTF-16 surrogate pair.") from None
    return value.replace("\r\n", "\n")


def _tokens(record: Mapping[str, Any], origin: str) -> Tokens:
    ids = _integers(record, "input_ids", origin)
    labels, mask = ids, np.ones_like(ids)
    # A single number under `labels` is a class, left over from another task.
    if record.get("labels") is not None and not np.isscalar(record["labels"]):
        labels = _integers(record, "labels", origin)
    if record.get("attention_mask") is not None:
        mask = _integers(record, "attention_mask", origin)
    if not len(ids) == len(labels) == len(mask):
        raise UserError(f"{origin}: input_ids, attention_mask and labels differ in length.")
    ids, labels = ids[mask != 0], labels[mask != 0]
    if (ids < 0).any() or ((labels < 0) & (labels != IGNORED)).any():
        raise UserError(f"{origin}: has a negative token id; only labels may be {IGNORED}.")
    return Tokens(ids, labels, origin)


def _integers(record: Mapping[str, Any], column: str, origin: str) -> NDArray[np.int64]:
    try:
        values = np.asarray(record[column])
    except ValueError:
        values = np.asarray(None)
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iub"):
        raise UserError(f"{origin}: {column} should be a flat list of whole numbers.")
    return values.astype(np.int64)
