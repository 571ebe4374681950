"""Tokenised examples in memory, for fine-tuning."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from training.engine.task import Batch


@dataclass(frozen=True)
class Sequenced:
    ids: NDArray[Any]
    second_start: int
    """Where its second segment begins."""

    @classmethod
    def of(cls, ids: Sequence[int], segments: Sequence[int]) -> "Sequenced":
        return cls(np.array(ids, np.int32), len(ids) - sum(map(bool, segments)))


def padded(rows: Sequence[Sequenced], pad_id: int) -> dict[str, Tensor]:
    """Without padding there is no mask, which lets attention take its fastest kernel."""
    lengths = np.array([[len(row.ids)] for row in rows])
    places = np.arange(lengths.max())
    ids = np.full((len(rows), len(places)), pad_id, np.int64)
    for number, row in enumerate(rows):
        ids[number, : len(row.ids)] = row.ids
    is_token = places < lengths
    arrays = {"input_ids": ids, "token_type_ids": is_token & (places >= [[row.second_start] for row in rows])}
    if not is_token.all():
        arrays["attention_mask"] = is_token
    return {name: torch.from_numpy(array).long() for name, array in arrays.items()}


@dataclass(frozen=True)
class Examples:
    rows: list[Sequenced]
    labels: NDArray[Any]
    pad_id: int

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.labels.tobytes())
        for row in self.rows:
            digest.update(row.ids.tobytes())
        return digest.hexdigest()

    def batch(self, indices: Sequence[int]) -> Batch:
        rows = [self.rows[index] for index in indices]
        tensors = padded(rows, self.pad_id) | {"labels": torch.from_numpy(self.labels[list(indices)])}
        return Batch(tensors, targets=len(rows), tokens=sum(len(row.ids) for row in rows))
