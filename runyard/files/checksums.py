"""Checksums, written as `ALGORITHM:HEX`. They guard against accident, not against a forger."""

import hashlib
import re
import zlib
from typing import BinaryIO, Protocol

import xxhash

# Several times faster than a network or disk. A browser has only crc32, and a shell script sha256.
DEFAULT = "xxh128"
PATTERN = re.compile(r"xxh128:[0-9a-f]{32}|sha256:[0-9a-f]{64}|crc32:[0-9a-f]{8}")
BLOCK_BYTES = 1 << 20


class _Hash(Protocol):
    def update(self, data: bytes, /) -> None: ...
    def hexdigest(self) -> str: ...


class _Crc32:
    def __init__(self) -> None:
        self._value = 0

    def update(self, data: bytes, /) -> None:
        self._value = zlib.crc32(data, self._value)

    def hexdigest(self) -> str:
        return f"{self._value:08x}"


class Checksum:
    """A running checksum. `like` is an algorithm, or a checksum made with it."""

    def __init__(self, like: str = DEFAULT) -> None:
        self._algorithm = like.partition(":")[0]
        self._hash: _Hash
        if self._algorithm == DEFAULT:
            self._hash = xxhash.xxh3_128()
        else:
            self._hash = _Crc32() if self._algorithm == "crc32" else hashlib.sha256()

    def __str__(self) -> str:
        return f"{self._algorithm}:{self._hash.hexdigest()}"

    def add(self, data: bytes) -> "Checksum":
        self._hash.update(data)
        return self

    def add_file(self, file: BinaryIO, size: int) -> "Checksum":
        """The file's first `size` bytes."""
        file.seek(0)
        while block := file.read(min(size, BLOCK_BYTES)):
            self.add(block)
            size -= len(block)
        return self
