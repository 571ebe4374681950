"""Thin points so that every spike stays, and summarise stretches of a series ahead of time.

A point *stands* unless a later one has the same step or a lower one: a run that goes back replaces
what it had logged from there on. The steps of the standing points therefore rise.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jobs.telemetry import columns
from jobs.telemetry.columns import SKETCH, Blob, Points

CHUNK_POINTS = 4096
# For each level of summary: the points that it covers, and the most that it keeps.
LEVELS = ((CHUNK_POINTS, 66), (16 * CHUNK_POINTS, 258), (256 * CHUNK_POINTS, 1026))

# A sketch, and the number of points that it stands for.
Piece = tuple[Points, int]


class Block(NamedTuple):
    """The summary of the points from position `start` on that stand as far as they alone can tell."""

    level: int
    start: int
    standing: int
    first_step: int
    last_step: int
    data: Blob

    @property
    def end(self) -> int:
        return self.start + LEVELS[self.level][0]

    @property
    def stretch(self) -> float:
        """How many points each low and high stands for."""
        return 2 * self.standing / (LEVELS[self.level][1] - 2)

    @property
    def piece(self) -> Piece:
        return columns.decode(self.data, SKETCH), self.standing


def standing(points: Points, below: float = np.inf) -> NDArray[np.bool_]:
    """`below` is the lowest step of all that was logged after these."""
    steps = points["step"]
    stands = steps < below
    stands[:-1] &= steps[:-1] < np.minimum.accumulate(steps[:0:-1])[::-1]
    return stands


def piece_of(points: Points) -> Piece:
    sketch = points.copy().view(SKETCH)
    sketch["mean"] = sketch["value"]
    return sketch, len(points)


def thin(pieces: Sequence[Piece], most: int) -> Points:
    """At most `most` points, in order: both ends, and each stretch's low, high and first non-finite value."""
    pieces = [piece for piece in pieces if piece[1]]
    sketch = columns.concatenate([part for part, _ in pieces], SKETCH)
    if len(sketch) <= most:
        return sketch
    values, means = np.ascontiguousarray(sketch["value"]), sketch["mean"]
    finite = np.isfinite(values)
    stretches = (most - 2) // (2 if finite.all() else 3)
    keep = [np.array([0, len(sketch) - 1])]
    if not stretches:
        return sketch[keep[0]]
    weights = np.repeat([count / len(part) for part, count in pieces], [len(part) for part, _ in pieces])
    positions = weights.cumsum()
    starts = np.unique(positions.searchsorted(np.arange(stretches) * (positions[-1] / stretches), "right"))
    sizes = np.diff(starts, append=len(sketch))

    def first_of_each(matches: NDArray[np.bool_]) -> NDArray[Any]:
        found = np.flatnonzero(matches)
        return found[found.searchsorted(starts).clip(max=len(found) - 1)]

    for extreme, filler in ((np.minimum, np.inf), (np.maximum, -np.inf)):
        column = np.where(finite, values, filler)
        keep.append(first_of_each(column == extreme.reduceat(column, starts).repeat(sizes)))
    if not finite.all():
        keep.append(first_of_each(~finite))
    kept = np.unique(np.concatenate(keep))

    counted = np.where(np.isfinite(means), weights, 0)
    with np.errstate(all="ignore"):  # a stretch with no finite value has no mean
        shares = counted / np.add.reduceat(counted, starts).repeat(sizes)
        stretch_means = np.add.reduceat(np.where(counted > 0, means, 0) * shares, starts)
    thinned = sketch[kept]
    thinned["mean"] = stretch_means[starts.searchsorted(kept, "right") - 1]
    return thinned


def summarise(start: int, chunk: Points) -> Block:
    return _block(0, start, [piece_of(chunk[standing(chunk)])])


def combine(children: Sequence[Block]) -> Block | None:
    """The block above these. None if a run went back across their borders; readers then use them."""
    level = children[0].level + 1
    if children[-1].end - children[0].start != LEVELS[level][0] or any(
        left.last_step >= right.first_step or left.end != right.start for left, right in pairwise(children)
    ):
        return None
    return _block(level, children[0].start, [child.piece for child in children])


def _block(level: int, start: int, pieces: list[Piece]) -> Block:
    sketch = thin(pieces, LEVELS[level][1])
    first, last = sketch["step"][[0, -1]].tolist()
    return Block(level, start, sum(count for _, count in pieces), first, last, columns.encode(sketch))
