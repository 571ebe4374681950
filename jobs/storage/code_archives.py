"""Check an uploaded folder of code, and learn what it holds, without unpacking it."""

import gzip
import hashlib
import tarfile
import zlib
from pathlib import Path
from typing import Any

from django.conf import settings

from runyard.errors import SpecError
from runyard.files.code import COMMIT_HEADER, DIRTY_HEADER
from runyard.units import format_bytes
from training.supervisor.code_archive import MAX_ENTRIES, entries
from training.supervisor.git import FULL_COMMIT

_BLOCK_BYTES = 1 << 20
# An entry's headers and padding, with a long name.
_ENTRY_BYTES = 2048


def inspect(path: Path) -> dict[str, Any]:
    """The fields of its CodeUpload."""
    files = size = 0
    try:
        with gzip.open(path) as unpacked:
            reader: Any = _Reader(unpacked)
            with tarfile.open(fileobj=reader, mode="r|", encoding="utf-8") as archive:
                for _, entry in entries(archive):
                    files, size = files + (not entry.isdir()), size + entry.size
                    if size > settings.RUNYARD_CODE_LIMIT:
                        raise too_large()
                headers = archive.pax_headers
            while reader.read(_BLOCK_BYTES):
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, RecursionError):
        raise SpecError({"code": "This is not a whole gzipped tar archive."}) from None
    except ValueError as error:
        raise SpecError({"code": f"This archive is refused: {error}."}) from None
    if not files:
        raise SpecError({"code": "This archive holds no file."})
    commit = headers.get(COMMIT_HEADER, "")
    return {
        "digest": reader.hash.hexdigest(),
        "files": files,
        "size": size,
        "commit": commit if FULL_COMMIT.fullmatch(commit) else "",
        "dirty": {"true": True, "false": False}.get(headers.get(DIRTY_HEADER, "")),
    }


def most_bytes() -> int:
    """Of an archive, packed or not."""
    return settings.RUNYARD_CODE_LIMIT + MAX_ENTRIES * _ENTRY_BYTES


def too_large() -> SpecError:
    limit = format_bytes(settings.RUNYARD_CODE_LIMIT)
    return SpecError({"code": f"Code may have {limit}. Mount data as a dataset, or ask an admin for more."})


class _Reader:
    def __init__(self, source: gzip.GzipFile) -> None:
        self._source, self._left = source, most_bytes()
        self.hash = hashlib.sha256()

    def read(self, size: int) -> bytes:
        data = self._source.read(size)
        self._left -= len(data)
        if self._left < 0:
            raise too_large()
        self.hash.update(data)
        return data
