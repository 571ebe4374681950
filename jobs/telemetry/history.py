"""Read a curve back: one series, or those of successive attempts, as it was when their rows were read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jobs.telemetry import columns, sketches, tables
from jobs.telemetry.columns import Points
from jobs.telemetry.models import Series
from jobs.telemetry.sketches import LEVELS, Block, Piece

DEFAULT_POINTS = 2000


@dataclass(frozen=True)
class Reading:
    series: Series
    points: Points
    count: int  # before any thinning


@dataclass(frozen=True)
class Steps:
    """Both ends are included."""

    first: float = -math.inf
    last: float = math.inf

    def of(self, points: Points) -> Points:
        return points[(points["step"] >= self.first) & (points["step"] <= self.last)]


ALL_STEPS = Steps()
# A summary of some series, or points that were read whole.
_Part = tuple[Series, Block | Points]


def read(curve: Sequence[Series], most: int = DEFAULT_POINTS, steps: Steps = ALL_STEPS) -> Reading:
    """The standing points, thinned to at most `most`."""
    parts = list(_standing(curve, steps))[::-1]
    count = sum(part.standing if isinstance(part, Block) else len(part) for _, part in parts)
    stretch = 2 * count / most if count > most else 0
    pieces = [piece for series, part in parts for piece in _as_fine_as(stretch, series, part)]
    return Reading(curve[-1], sketches.thin(pieces, most), count)


def every_point(curve: Sequence[Series], steps: Steps = ALL_STEPS) -> Iterator[Points]:
    """The standing points, a chunk at a time."""
    for series, part in list(_standing(curve, steps))[::-1]:
        yield from (points for points, _ in _as_fine_as(0, series, part))


def latest(series: Series, count: int) -> Points:
    """About the last so many that were logged, unthinned, and back no further than the last restart."""
    start = max(0, series.count - count - sketches.CHUNK_POINTS)
    points = columns.join(tables.chunks(series.pk, start, series.count))[-count:]
    returns = np.flatnonzero(np.diff(points["step"]) < 0)
    return points[returns[-1] + 1 :] if len(returns) else points


def earliest(series: Series, count: int) -> Points:
    return columns.join(tables.chunks(series.pk, 0, count))[:count]


def superseded(curve: Sequence[Series], most: int = DEFAULT_POINTS, steps: Steps = ALL_STEPS) -> Reading:
    """The points that later ones replaced, in the order in which they were logged."""
    pieces: list[Piece] = []
    below = math.inf
    for series in reversed(curve):
        parts: list[Block | Points] = [*tables.blocks(series.pk, 0, 0, series.sealed_count), _tail(series)]
        for part in reversed(parts):
            if isinstance(part, Block) and part.standing == part.end - part.start and part.last_step < below:
                below = part.first_step
            elif len(points := _whole(series, part) if isinstance(part, Block) else part):
                replaced = steps.of(points[~sketches.standing(points, below)])
                pieces.append((sketches.thin([sketches.piece_of(replaced)], most), len(replaced)))
                below = min(below, int(points["step"].min()))
    return Reading(curve[-1], sketches.thin(pieces[::-1], most), sum(count for _, count in pieces))


def restarts(curve: Sequence[Series]) -> list[int]:
    """The steps at which the run went back, or a later attempt began."""
    beginnings = (columns.join(tables.chunks(series.pk, 0, 1))["step"][0] for series in curve[1:])
    return sorted({*map(int, beginnings), *(step for series in curve for step in series.restarts)})


def is_rewound(curve: Sequence[Series]) -> bool:
    """Whether any point may have been superseded."""
    return len(curve) > 1 or curve[0].rewound


def extremes(curve: Sequence[Series]) -> tuple[float | None, float | None]:
    """The lowest and the highest finite value that stands."""
    if not is_rewound(curve):
        return curve[0].low, curve[0].high
    finite = [value for value in read(curve, most=8).points["value"].tolist() if math.isfinite(value)]
    return min(finite, default=None), max(finite, default=None)


def _standing(curve: Sequence[Series], steps: Steps) -> Iterator[_Part]:
    """From the newest back, since what came later decides what stands. Only borders are read whole."""
    below = math.inf
    for series in reversed(curve):
        pending: list[Block | Points] = [
            *_cover(series, len(LEVELS) - 1, 0, series.sealed_count),
            _tail(series),
        ]
        while pending and below > steps.first:
            part = pending.pop()
            if not isinstance(part, Block):
                if len(part):
                    yield series, steps.of(part[sketches.standing(part, below)])
                    below = min(below, int(part["step"].min()))
            elif part.first_step >= below or part.first_step > steps.last or part.last_step < steps.first:
                below = min(below, part.first_step)
            elif steps.first <= part.first_step and part.last_step <= steps.last and part.last_step < below:
                yield series, part
                below = part.first_step
            else:
                pending += _children(series, part) if part.level else [_whole(series, part)]


def _as_fine_as(stretch: float, series: Series, part: Block | Points) -> Iterator[Piece]:
    if not isinstance(part, Block):
        yield sketches.piece_of(part)
    elif part.stretch <= stretch:
        yield part.piece
    elif part.level:
        for child in _children(series, part):
            yield from _as_fine_as(stretch, series, child)
    else:
        points = _whole(series, part)
        yield sketches.piece_of(points if part.standing == len(points) else points[sketches.standing(points)])


def _cover(series: Series, level: int, start: int, end: int) -> list[Block]:
    """The largest summaries that there are for these sealed points."""
    if level < 0 or start >= end:
        return []
    blocks = []
    if end - start >= LEVELS[level][0]:
        for block in tables.blocks(series.pk, level, start, end - LEVELS[level][0] + 1):
            blocks += [*_cover(series, level - 1, start, block.start), block]
            start = block.end
    return blocks + _cover(series, level - 1, start, end)


def _children(series: Series, block: Block) -> list[Block]:
    return _cover(series, block.level - 1, block.start, block.end)


def _whole(series: Series, block: Block) -> Points:
    return columns.join(tables.chunks(series.pk, block.start, block.end))


def _tail(series: Series) -> Points:
    # A merge since the row was read may have put newer points into the same chunk.
    points = columns.join(tables.chunks(series.pk, series.sealed_count, series.count))
    return points[: series.count - series.sealed_count]
