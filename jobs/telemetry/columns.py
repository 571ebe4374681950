"""Points as columns: their stored form, and thinning that keeps every spike.

A blob is one format byte, then a zlib stream of four little-endian 8-byte columns: step, time in
milliseconds and batch, each as differences from the point before, and the float64 value. Bytes are
grouped by their position in the number, which lets zlib fold away the ones that seldom change.
"""

import math
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_FORMAT = 1
POINT = np.dtype([("step", "<i8"), ("time", "<i8"), ("batch", "<i8"), ("value", "<f8")])

Points = NDArray[np.void]


def encode(points: Points) -> bytes:
    words = np.ascontiguousarray(points).view("<i8").reshape(-1, 4).copy()
    words[1:, :3] -= words[:-1, :3].copy()
    return bytes([CHUNK_FORMAT]) + zlib.compress(words.view(np.uint8).T.tobytes(), 1)


def decode(blob: bytes | memoryview) -> Points:
    if blob[0] != CHUNK_FORMAT:
        raise ValueError(f"A series chunk has format {blob[0]}; this version reads format {CHUNK_FORMAT}.")
    planes = np.frombuffer(zlib.decompress(blob[1:]), np.uint8).reshape(POINT.itemsize, -1)
    words = planes.T.copy().view("<i8")
    words[:, :3] = words[:, :3].cumsum(axis=0)
    return words.view(POINT).ravel()


def join(blobs: Iterable[bytes | memoryview]) -> Points:
    return np.concatenate([np.empty(0, POINT), *map(decode, blobs)])


def thin(points: Points, most: int) -> Points:
    """At most `most` points, in order: both ends, and each stretch's low, high and first non-finite value."""
    if len(points) <= most:
        return points
    finite = np.isfinite(points["value"])
    stretches = (most - 2) // (2 if finite.all() else 3)
    keep = [np.array([0, len(points) - 1])]
    if stretches:
        width = math.ceil(len(points) / stretches)
        starts = np.arange(0, len(points), width)

        def rows(column: NDArray[Any], filler: float) -> NDArray[Any]:
            padding = len(starts) * width - len(points)
            return np.pad(column, (0, padding), constant_values=filler).reshape(-1, width)

        keep.append(starts + rows(np.where(finite, points["value"], np.inf), np.inf).argmin(axis=1))
        keep.append(starts + rows(np.where(finite, points["value"], -np.inf), -np.inf).argmax(axis=1))
        broken = rows(~finite, False)
        keep.append((starts + broken.argmax(axis=1))[broken.any(axis=1)])
    return points[np.unique(np.concatenate(keep))]


def to_json(points: Points) -> dict[str, list[Any]]:
    values = points["value"].tolist()
    for index in np.flatnonzero(~np.isfinite(points["value"])):
        values[index] = json_number(values[index])
    return {"steps": points["step"].tolist(), "times": (points["time"] / 1000).tolist(), "values": values}


def json_number(value: float) -> float | str:
    """Strict JSON has no NaN or infinity, so those become text."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
