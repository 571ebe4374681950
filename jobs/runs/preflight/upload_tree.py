"""An uploaded folder of code, read without unpacking it. It never changes, so what was read is kept."""

import os
import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from jobs.runs.preflight.trees import MAX_BYTES, Kind, ListedTree, Tree, Unknowable, UnknownTree
from jobs.storage.models import CodeUpload
from training.supervisor.code_archive import entries

_MAX_ENTRIES = 20_000
_MAX_NAME_BYTES = 4 << 20


def tree_of(upload: CodeUpload) -> Tree:
    return _listed(upload.archive, upload.digest)


@lru_cache(maxsize=8)
def _listed(archive: Path, digest: str) -> Tree:
    kinds: dict[str, Kind] = {}
    links: dict[str, bytes] = {}
    name_bytes = 0
    try:
        with _opened(archive) as tar:
            for path, entry in entries(tar):
                if entry.issym():
                    links[path] = os.fsencode(entry.linkname)
                name_bytes += len(entry.linkname)
                kind: Kind = "link" if entry.issym() else "folder" if entry.isdir() else "file"
                while path and path not in kinds:
                    kinds[path], name_bytes = kind, name_bytes + len(path)
                    path, kind = posixpath.dirname(path), "folder"
                if len(kinds) > _MAX_ENTRIES or name_bytes > _MAX_NAME_BYTES:
                    raise Unknowable("the uploaded folder has too many files")
    except Unknowable as reason:
        return UnknownTree(str(reason))
    return ListedTree(kinds, lambda path: links[path] if path in links else _content(archive, digest, path))


@lru_cache(maxsize=16)
def _content(archive: Path, digest: str, wanted: str) -> bytes:
    with _opened(archive) as tar:
        file = next((tar.extractfile(entry) for path, entry in entries(tar) if path == wanted), None)
        return file.read(MAX_BYTES + 1) if file else b""


@contextmanager
def _opened(archive: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(archive, "r:gz", encoding="utf-8") as tar:
            yield tar
    except (tarfile.TarError, zlib.error, EOFError, ValueError, OSError):
        raise Unknowable("the uploaded folder could not be read") from None
