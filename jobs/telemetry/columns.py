"""Points as columns: their stored form, and their form in JSON.

A blob is one format byte and four little-endian 8-byte columns: step, time in milliseconds, batch and
the float64 value. A sketch has the float64 mean of the point's stretch in place of the batch.

1  A zlib stream. The first three columns are differences from the point before, and bytes are grouped
   by their position in the number, which lets zlib fold away the ones that seldom change.
2  Plain rows, for so few points that compressing them would only cost time.
"""

import math
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

POINT = np.dtype([("step", "<i8"), ("time", "<i8"), ("batch", "<i8"), ("value", "<f8")])
SKETCH = np.dtype([("step", "<i8"), ("time", "<i8"), ("mean", "<f8"), ("value", "<f8")])
_COMPRESSED, _PLAIN = 1, 2
_MAX_PLAIN_POINTS = 8

Points = NDArray[np.void]
Blob = bytes | memoryview


def encode(points: Points) -> bytes:
    if len(points) <= _MAX_PLAIN_POINTS:
        return bytes([_PLAIN]) + points.tobytes()
    words = np.ascontiguousarray(points).view("<i8").reshape(-1, 4).copy()
    words[1:, :3] -= words[:-1, :3].copy()
    # After differencing there are runs and noise, and searching the noise for repeats is wasted.
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    planes = np.ascontiguousarray(words.view(np.uint8).T)
    return bytes([_COMPRESSED]) + packer.compress(planes.tobytes()) + packer.flush()


def decode(blob: Blob, dtype: np.dtype[np.void] = POINT) -> Points:
    if blob[0] == _PLAIN:
        return np.frombuffer(blob, dtype, offset=1)
    if blob[0] != _COMPRESSED:
        raise ValueError(f"A series chunk has format {blob[0]}; this version reads formats 1 and 2.")
    planes = np.frombuffer(zlib.decompress(blob[1:]), np.uint8).reshape(POINT.itemsize, -1)
    words = planes.T.copy().view("<i8")
    words[:, :3] = words[:, :3].cumsum(axis=0)
    return words.view(dtype).ravel()


def join(blobs: Iterable[Blob]) -> Points:
    return concatenate([decode(blob) for blob in blobs])


def concatenate(parts: list[Points], dtype: np.dtype[np.void] = POINT) -> Points:
    """As bytes: numpy would compare the fields of every two parts, which takes longer than the copy."""
    return np.frombuffer(bytearray().join([part.tobytes() for part in parts]), dtype)


def to_json(points: Points) -> dict[str, list[Any]]:
    times = (points["time"] / 1000).tolist()
    return {"steps": points["step"].tolist(), "times": times, "values": json_numbers(points["value"])}


def json_numbers(values: NDArray[Any]) -> list[float | str]:
    listed = values.tolist()
    return listed if np.isfinite(values).all() else [json_number(value) for value in listed]


def json_number(value: float) -> float | str:
    """Strict JSON has no NaN or infinity, so those become text."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
