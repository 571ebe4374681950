"""The endless, shuffled mix of a run's sources, as a function of the seed and the position in it.

No process has a stream of its own, so a run may resume with another number of them.
"""

import hashlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from training.engine.console import UserError
from training.engine.data.windows import Window, Windows, padded_batch
from training.engine.streaming.cache import PieceCache
from training.engine.streaming.pieces import Piece
from training.engine.task import Batch

PIECES_SHUFFLED_TOGETHER = 4


class Turns:
    """Deals positions to sources. After any number, each has its proportion to within a few."""

    def __init__(self, proportions: Sequence[float]) -> None:
        exact = [Fraction(str(proportion)) for proportion in proportions]
        # Each takes its share of what those before it have left.
        self._shares = [(share / sum(exact[index:])).as_integer_ratio() for index, share in enumerate(exact)]

    def whose(self, position: int) -> tuple[int, int]:
        """The source, and how many positions it had before."""
        counts = zip(self.counts(position), self.counts(position + 1), strict=True)
        return next((source, before) for source, (before, after) in enumerate(counts) if after > before)

    def counts(self, positions: int) -> list[int]:
        counts = []
        for numerator, denominator in self._shares:
            counts.append(positions * numerator // denominator)
            positions -= counts[-1]
        return counts


@dataclass(frozen=True)
class _Block:
    """Some pieces of one epoch, whose windows are shuffled together."""

    first: int
    windows: list[Windows]
    starts: list[int]
    order: NDArray[np.int64]

    def __contains__(self, position: int) -> bool:
        return 0 <= position - self.first < len(self.order)

    def __getitem__(self, position: int) -> Window:
        index = int(self.order[position - self.first])
        piece = bisect_right(self.starts, index) - 1
        return self.windows[piece].window(index - self.starts[piece])


class Stream:
    """One source, epoch after epoch."""

    def __init__(self, name: str, pieces: list[Piece], cache: PieceCache, seed: Sequence[int]) -> None:
        self.name, self.pieces, self._cache, self._seed = name, pieces, cache, seed
        self.counts: list[int | None] = [None] * len(pieces)
        """Each piece's windows, once known. Kept in checkpoints, so that resuming reads nothing twice."""
        self._block: _Block | None = None

    def epoch_size(self) -> int:
        return sum(map(self._count, range(len(self.pieces))))

    def __getitem__(self, position: int) -> Window:
        if not self._block or position not in self._block:
            self._block = None  # its files are unmapped before the next are mapped
            self._block = self._block_at(position)
        return self._block[position]

    def _block_at(self, position: int) -> _Block:
        if None in self.counts:
            epoch, first = 0, 0
        elif size := self.epoch_size():
            epoch, first = position // size, position - position % size
        else:
            raise UserError(f"train_data: {self.pieces[0].description} has no token to predict.")
        groups = self._groups(epoch)
        for number, group in enumerate(groups):
            size = sum(map(self._count, group))
            if position < first + size:
                windows = [self._cache.open(self.pieces[index]) for index in group]
                starts = list(accumulate(map(len, windows), initial=0))
                if starts[-1] != size:
                    raise UserError(
                        f"train_data: {self.pieces[group[0]].description} or a file beside it has changed."
                    )
                following = groups[number + 1] if number + 1 < len(groups) else self._groups(epoch + 1)[0]
                self._cache.prefetch([self.pieces[index] for index in following])
                return _Block(first, windows, starts, self._shuffled(size, epoch, number + 1))
            first += size
        return self._block_at(position)  # it lies in a later epoch, and by now every count is known

    def _groups(self, epoch: int) -> list[list[int]]:
        order = self._shuffled(len(self.pieces), epoch, 0)
        return [part.tolist() for part in np.array_split(order, -(-len(order) // PIECES_SHUFFLED_TOGETHER))]

    def _shuffled(self, count: int, *purpose: int) -> NDArray[np.int64]:
        # Unlike Generator, RandomState promises the same stream in every NumPy version.
        return np.random.RandomState([*self._seed, *purpose]).permutation(count)

    def _count(self, index: int) -> int:
        if (count := self.counts[index]) is None:
            count = self.counts[index] = len(self._cache.open(self.pieces[index]))
        return count


class Mixture:
    def __init__(self, streams: list[Stream], proportions: Sequence[float], cutting: str) -> None:
        """`cutting` describes all else that decides the windows."""
        self.streams, self._turns = streams, Turns(proportions)
        contents = [[piece.identity for piece in stream.pieces] for stream in streams]
        self.fingerprint = hashlib.sha256(ascii((contents, list(proportions), cutting)).encode()).hexdigest()

    def take(self, position: int, length: int) -> range:
        return range(position, position + length)

    def batch(self, indices: Sequence[int]) -> Batch:
        return padded_batch([self.window(index) for index in indices])

    def window(self, index: int) -> Window:
        source, position = self._turns.whose(index)
        return self.streams[source][position]

    def read_at(self, position: int) -> None:
        """Prepares the pieces that every source has come to."""
        for stream, own_position in zip(self.streams, self._turns.counts(position), strict=True):
            stream[own_position]

    def epochs(self, position: int) -> float | None:
        known = all(None not in stream.counts for stream in self.streams)
        return position / self.epoch_size() if known else None

    def epoch_size(self) -> int:
        return sum(stream.epoch_size() for stream in self.streams)

    def drawn(self, positions: int) -> dict[str, int]:
        return dict(zip((stream.name for stream in self.streams), self._turns.counts(positions), strict=True))

    def state(self) -> dict[str, Any]:
        return {"counts": [stream.counts for stream in self.streams]}

    def restore(self, state: dict[str, Any]) -> None:
        for stream, counts in zip(self.streams, state.get("counts", ()), strict=False):
            stream.counts = list(counts)
