"""MosaicML's MDS shards: an index.json, and files of samples with a table of their offsets."""

import bz2
import gzip
import hashlib
import io
import json
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray

INDEX = "index.json"
_ARROW_CODECS = {"zstd": "zstd", "br": "brotli", "snappy": "snappy"}
COMPRESSIONS = (*_ARROW_CODECS, "gz", "bz2")
_INTEGER_TYPES = {8: "u1", 9: "i1", 16: "u2", 17: "i2", 32: "u4", 33: "i4", 64: "u8", 65: "i8"}
_READABLE = re.compile(r"str|bytes|ndarray(:u?int(8|16|32|64)(:[0-9, ]*)?)?")
MAX_SHARD_BYTES = 2**32 - 1  # a sample's offset has 32 bits

Sample = str | NDArray[np.int64]


class MdsError(ValueError):
    """Says what is wrong with an index or a shard, without naming it."""


@dataclass(frozen=True)
class ShardFile:
    name: str
    size: int
    hashes: dict[str, str]


@dataclass(frozen=True)
class Shard:
    samples: int
    columns: tuple[str, ...]
    encodings: tuple[str, ...]
    widths: tuple[int | None, ...]
    compression: str | None
    raw: ShardFile
    packed: ShardFile | None

    def column(self, wanted: str | None) -> int:
        """Text wins over tokens, as in LLM Foundry."""
        names = [wanted] if wanted else ["text", "tokens", "input_ids"]
        if not (name := next((name for name in names if name in self.columns), None)):
            found = ", ".join(self.columns)
            raise MdsError(f"it has no column {' or '.join(names)} (found {found}). Set text_column")
        index = self.columns.index(name)
        if not _READABLE.fullmatch(self.encodings[index]):
            raise MdsError(f"its column {name} is {self.encodings[index]}, neither text nor token ids")
        return index

    def holds_text(self, column: int) -> bool:
        is_named_for_tokens = self.columns[column] in ("tokens", "input_ids")
        return self.encodings[column] == "str" or (
            self.encodings[column] == "bytes" and not is_named_for_tokens
        )


def read_index(content: bytes) -> list[Shard]:
    try:
        index = json.loads(content)
        if index["version"] != 2:
            raise MdsError(f"it has version {index['version']!r}, and only version 2 is read")
        return [_shard(entry) for entry in index["shards"]]
    except MdsError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise MdsError(f"it is not an MDS index ({type(error).__name__}: {error})") from None


def read_samples(shard: Shard, file: ShardFile, content: bytes, column: int) -> Iterator[Sample]:
    """`content` is that of `file`, which is the shard's raw or its packed one."""
    check_size(file, len(content))
    _check_hash(file, content)
    data = memoryview(content if file is shard.raw else _unpacked(shard, content))
    if len(data) != shard.raw.size or len(data) < 4 * (shard.samples + 2):
        raise MdsError(f"it holds {len(data):,} bytes, which does not match the index")
    count, *offsets = struct.unpack_from(f"<{shard.samples + 2}I", data)
    if count != shard.samples or offsets[-1] != len(data) or offsets != sorted(offsets):
        raise MdsError("its table of samples is damaged")
    lengths = struct.Struct(f"<{shard.widths.count(None)}I")
    is_text = shard.holds_text(column)
    for number, (start, end) in enumerate(pairwise(offsets)):
        try:
            variable = iter(lengths.unpack_from(data, start))
            widths = [next(variable) if width is None else width for width in shard.widths]
            edges = list(accumulate(widths, initial=start + lengths.size))
            if edges[-1] != end:
                raise ValueError("its columns do not add up to its length")
            value = data[edges[column] : edges[column + 1]]
            yield str(value, "utf-8") if is_text else _token_ids(value, shard.encodings[column])
        except (ValueError, IndexError, struct.error) as error:
            raise MdsError(f"sample {number} is damaged: {error}") from None


def check_size(file: ShardFile, size: int) -> None:
    if size != file.size:
        fault = "is truncated" if size < file.size else "is not the file that was indexed"
        raise MdsError(f"it {fault}: it has {size:,} bytes, and the index says {file.size:,}")


def encode_sample(sample: Sample) -> bytes:
    if isinstance(sample, str):
        value = sample.encode()
    else:
        power = next(power for power in range(4) if len(sample) < 256**2**power)
        shape = bytes([1 << 2 | power]) + len(sample).to_bytes(2**power, "little")
        value = shape + sample.astype("<i4").tobytes()
    return struct.pack("<I", len(value)) + value


def write_shard(
    number: int, samples: Sequence[bytes], is_text: bool, compression: str | None, size_limit: int
) -> tuple[str, bytes, dict[str, Any]]:
    """The file's name and content, and its entry for the index. `samples` come from `encode_sample`."""
    config = {
        "column_encodings": ["str" if is_text else "ndarray:int32"],
        "column_names": ["text" if is_text else "tokens"],
        "column_sizes": [None],
        "compression": compression,
        "format": "mds",
        "hashes": ["sha1"],
        "size_limit": size_limit,
        "version": 2,
    }
    header = json.dumps(config).encode()
    offsets = accumulate(map(len, samples), initial=4 * (len(samples) + 2) + len(header))
    content = b"".join([struct.pack(f"<{len(samples) + 2}I", len(samples), *offsets), header, *samples])
    name = f"shard.{number:05}.mds"
    entry = config | {"samples": len(samples), "raw_data": _described(name, content), "zip_data": None}
    if compression:
        name, content = f"{name}.{compression}", _packed(content, compression)
        entry["zip_data"] = _described(name, content)
    return name, content, entry


def write_index(entries: Sequence[dict[str, Any]]) -> bytes:
    return json.dumps({"version": 2, "shards": entries}, sort_keys=True).encode()


def _shard(entry: dict[str, Any]) -> Shard:
    if entry["format"] != "mds":
        raise MdsError(f"its shards are {entry['format']}, not mds")
    columns, encodings = tuple(entry["column_names"]), tuple(entry["column_encodings"])
    for name, encoding, _ in zip(columns, encodings, entry["column_sizes"], strict=True):
        if not (isinstance(name, str) and isinstance(encoding, str)):
            raise TypeError("a column's name or encoding is not text")
        if encoding == "pkl":
            raise MdsError(f"its column {name} is pickled, and reading a pickle can run code")
    compression = entry["compression"] and entry["compression"].partition(":")[0]
    if compression and compression not in COMPRESSIONS:
        raise MdsError(f"its compression {compression} is not one of {', '.join(COMPRESSIONS)}")
    packed = _file(entry["zip_data"]) if compression else None
    widths = tuple(None if width is None else int(width) for width in entry["column_sizes"])
    samples = int(entry["samples"])
    if min(samples, *(width or 0 for width in widths), 0) < 0:
        raise ValueError("a count or width is negative")
    return Shard(samples, columns, encodings, widths, compression, _file(entry["raw_data"]), packed)


def _file(entry: dict[str, Any]) -> ShardFile:
    name = PurePosixPath(entry["basename"])
    if name.is_absolute() or ".." in name.parts:
        raise MdsError(f"its shard {name} lies outside the folder")
    if not 0 <= (size := int(entry["bytes"])) <= MAX_SHARD_BYTES:
        raise MdsError(f"its shard {name} cannot have {size:,} bytes")
    return ShardFile(str(name), size, dict(entry["hashes"]))


def _described(name: str, content: bytes) -> dict[str, Any]:
    return {"basename": name, "bytes": len(content), "hashes": {"sha1": hashlib.sha1(content).hexdigest()}}


def _check_hash(file: ShardFile, content: bytes) -> None:
    for algorithm, expected in file.hashes.items():
        if algorithm in hashlib.algorithms_guaranteed and not algorithm.startswith("shake"):
            if hashlib.new(algorithm, content).hexdigest() != expected:
                raise MdsError(f"it is damaged: its {algorithm} is not that in the index")
            return


def _unpacked(shard: Shard, content: bytes) -> bytes:
    try:
        if codec := _ARROW_CODECS.get(str(shard.compression)):
            return bytes(pyarrow.decompress(content, shard.raw.size, codec, asbytes=True))
        packed = io.BytesIO(content)
        with gzip.open(packed) if shard.compression == "gz" else bz2.open(packed) as stream:
            return stream.read(shard.raw.size + 1)  # a few kilobytes can unpack to gigabytes
    except (OSError, EOFError, ValueError, MemoryError, zlib.error) as error:
        raise MdsError(f"it cannot be decompressed: {error}") from None


def _packed(content: bytes, compression: str) -> bytes:
    if codec := _ARROW_CODECS.get(compression):
        return bytes(pyarrow.compress(content, codec, asbytes=True))
    return gzip.compress(content, mtime=0) if compression == "gz" else bz2.compress(content)


def _token_ids(value: memoryview, encoding: str) -> NDArray[np.int64]:
    """An ndarray carries the type and shape that its encoding leaves out. Plain bytes are int64."""
    kind, *details = encoding.split(":")
    element, start = details[0] if details else "i8", 0
    if kind == "ndarray" and not details:
        if value[0] not in _INTEGER_TYPES:
            raise ValueError("its numbers are not whole")
        element, start = _INTEGER_TYPES[value[0]], 1
    if kind == "ndarray" and len(details) < 2:
        start += 1 + (value[start] >> 2) * 2 ** (value[start] & 3)
    ids = np.frombuffer(value[start:], np.dtype(element).newbyteorder("<")).astype(np.int64)
    if len(ids) and ids.min() < 0:
        raise ValueError("it has a negative token id")
    return ids
