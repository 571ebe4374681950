"""What every kind of source offers to an import."""

import base64
import hashlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, BinaryIO

from jobs.storage.volumes import quoted
from jobs.transfers.progress import Progress
from runyard.errors import RunyardError

CHUNK_BYTES = 1 << 20
# Where the bytes start, which is 0 if the server cannot resume, and the bytes.
Stream = tuple[int, Iterator[bytes]]


@dataclass
class RemoteFile(ABC):
    path: str  # in the version
    size: int | None
    version: str  # differs whenever the content does

    @abstractmethod
    def read_from(self, offset: int) -> AbstractContextManager[Stream]: ...

    @abstractmethod
    def verify(self, file: BinaryIO, progress: Progress) -> None:
        """Compare the downloaded file with the checksums that the source offers."""

    def compare(self, file: BinaryIO, progress: Progress, expected: Mapping[str, str]) -> None:
        """`expected` holds hexadecimal digests by algorithm."""
        for algorithm, wanted in expected.items():
            file.seek(0)
            if digest(file, progress, algorithm, self.size).hex() != wanted.lower():
                raise self.mismatch(algorithm)

    def mismatch(self, algorithm: str) -> RunyardError:
        return RunyardError(f"{quoted(self.path)} arrived damaged: its {algorithm} is not the source's.")

    def changed(self) -> RunyardError:
        return RunyardError(f"{quoted(self.path)} changed at the source during the import. Retry it.")


@dataclass
class Source:
    files: Iterable[RemoteFile]
    origin: str = ""  # if it can be told more exactly than by the URL


def digest(file: BinaryIO, progress: Progress, algorithm: str, size: int | None) -> bytes:
    """Of the next `size` bytes, or of the rest."""
    state: Any
    if algorithm == "crc32":
        state = _Crc32()
    elif algorithm == "git hash":
        state = hashlib.sha1(f"blob {size}\0".encode(), usedforsecurity=False)
    else:
        state = hashlib.new(algorithm, usedforsecurity=False)
    done = 0
    while chunk := file.read(CHUNK_BYTES if size is None else min(CHUNK_BYTES, size - done)):
        state.update(chunk)
        done += len(chunk)
        progress.check()
    return state.digest()


def hexadecimal(algorithm: str, text: str) -> str | None:
    """A digest given in base64 or hexadecimal. None if it is neither, as for a checksum of parts."""
    length = 4 if algorithm == "crc32" else hashlib.new(algorithm, usedforsecurity=False).digest_size
    for read in (bytes.fromhex, lambda encoded: base64.b64decode(encoded, validate=True)):
        try:
            if len(raw := read(text.strip(' :"'))) == length:
                return raw.hex()
        except ValueError:
            continue
    return None


class _Crc32:
    value = 0

    def update(self, data: bytes) -> None:
        self.value = zlib.crc32(data, self.value)

    def digest(self) -> bytes:
        return self.value.to_bytes(4)
