"""Data order and dropout as functions of the seed and the position in the run.

Nothing random has a state to save, so a resumed run draws what the unbroken one would have drawn.
"""

from typing import Any

import numpy as np
import torch


class SampleOrder:
    """An endless sequence in which each epoch is a new shuffle of all samples."""

    def __init__(self, count: int, seed: int) -> None:
        self._count = count
        self._seed = seed
        self._epoch = -1
        self._shuffled = np.empty(0, np.int64)

    def take(self, position: int, length: int) -> list[int]:
        indices: list[int] = []
        while len(indices) < length:
            epoch, offset = divmod(position + len(indices), self._count)
            if epoch != self._epoch:
                # Unlike Generator, RandomState promises the same stream in every NumPy version.
                self._shuffled = np.random.RandomState([self._seed, epoch]).permutation(self._count)
                self._epoch = epoch
            indices += self._shuffled[offset : offset + length - len(indices)].tolist()
        return indices

    def epochs(self, position: int) -> float:
        return position / self._count

    def state(self) -> dict[str, Any]:
        return {}


def seed_step(seed: int, step: int, rank: int, device: torch.device) -> None:
    value = int(np.random.SeedSequence([seed, step, rank]).generate_state(1)[0])
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        torch.cuda.manual_seed(value)
