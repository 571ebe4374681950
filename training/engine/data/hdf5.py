"""NVIDIA's BERT shards: pairs of sentences that are tokenised and masked already."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from training.engine.console import UserError, brief
from training.engine.data.records import IGNORED, Tokens

COLUMNS = (
    *("input_ids", "input_mask", "segment_ids"),
    *("masked_lm_positions", "masked_lm_ids", "next_sentence_labels"),
)
_ROWS_AT_ONCE = 16384


@dataclass(frozen=True)
class Pair(Tokens):
    second_start: int
    is_random: bool
    """The second sentence does not follow the first."""


def shards_among(names: Iterable[str], location: str, length: int) -> list[str]:
    """NVIDIA's scripts put each length into a folder that is named for it."""
    shards = [name for name in names if (name or location).lower().endswith((".hdf5", ".h5"))]
    lengths = {name: re.search(r"seq_len_([0-9]+)", name) for name in shards}
    found = {int(match[1]) for match in lengths.values() if match}
    if len(found) <= 1:
        return shards
    if length not in found:
        listed = " and ".join(map(str, sorted(found)))
        raise UserError(f"max_length: {location} has shards of the lengths {listed}, and none of {length}.")
    return [name for name, match in lengths.items() if match and int(match[1]) == length]


def read_pairs(path: Path, blamed: str) -> Iterator[Pair]:
    try:
        import h5py
    except ImportError:
        raise UserError(
            f"{blamed} needs the package h5py. Add it to the image or the requirements."
        ) from None
    try:
        with h5py.File(path, "r", locking=False) as file:
            columns = _columns(file, blamed)
            for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
                parts = [column[start : start + _ROWS_AT_ONCE] for column in columns]
                for number, row in enumerate(zip(*parts, strict=True), start + 1):
                    yield _pair(f"{blamed}, row {number}", *row)
    except OSError as error:
        raise UserError(f"{blamed} is not a whole HDF5 file: {brief(error)}") from None


def _columns(file: Any, blamed: str) -> list[Any]:
    if missing := [name for name in COLUMNS if not hasattr(file.get(name), "shape")]:
        raise UserError(f"{blamed} lacks {', '.join(missing)}, so it is not one of NVIDIA's BERT shards.")
    ids, mask, segments, positions, hidden, labels = columns = [file[name] for name in COLUMNS]
    if not (
        (ids.ndim, positions.ndim, labels.ndim) == (2, 2, 1)
        and ids.shape == mask.shape == segments.shape
        and positions.shape == hidden.shape
        and len(ids) == len(positions) == len(labels)
        and all(column.dtype.kind in "iub" for column in columns)
    ):
        shapes = ", ".join(f"{name} {file[name].dtype} {list(file[name].shape)}" for name in COLUMNS)
        raise UserError(f"{blamed} should hold whole numbers in shapes that match, but has {shapes}.")
    return columns


def _pair(origin: str, ids: Any, mask: Any, segments: Any, positions: Any, hidden: Any, label: int) -> Pair:
    length = np.count_nonzero(mask)
    used = positions != 0  # they are padded with the position of [CLS]
    positions, hidden = positions[used], hidden[used]
    if not len(positions) or positions.min() < 0 or positions.max() >= length:
        raise UserError(f"{origin}: its masked positions must lie among its {length} tokens.")
    if label not in (0, 1):
        raise UserError(f"{origin}: the next-sentence label is {label}, not 0 or 1.")
    if min(ids.min(), hidden.min()) < 0:
        raise UserError(f"{origin}: has a negative token id.")
    labels = np.full(length, IGNORED, np.int64)
    labels[positions] = hidden
    second_start = int(length - np.count_nonzero(segments[:length]))
    return Pair(ids[:length].astype(np.int64), labels, origin, second_start, bool(label))
