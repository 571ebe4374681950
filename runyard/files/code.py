"""A folder of code as a tar that is the same for the same files, so that its digest can name it."""

import gzip
import hashlib
import os
import tarfile
from collections import Counter
from pathlib import Path
from typing import IO, Any

from runyard.errors import RunyardError
from runyard.files import project
from runyard.units import format_bytes

# Keys of the tar's global header. `git archive` puts its commit under the first as well.
COMMIT_HEADER, DIRTY_HEADER = "comment", "RUNYARD.dirty"
_MAX_NAMED = 5


class CodeFolder:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.root = Path(folder).expanduser().resolve()
        if not self.root.is_dir():
            raise RunyardError(f"{folder} is not a folder. For a git URL, use --repository.")
        paths = {path.relative_to(self.root).as_posix(): path for path in project.paths_in(self.root)}
        self.sizes = {
            name: 0 if path.is_symlink() else path.stat().st_size for name, path in sorted(paths.items())
        }
        if not self.sizes:
            raise RunyardError(f"{self.root} holds no file, or .gitignore leaves out every one.")
        self.size = sum(self.sizes.values())
        self.commit, self.dirty = project.base_commit(self.root)

    def check_size(self, limit: int, most_files: int) -> None:
        advice = "List what the job does not need in .gitignore, and mount data as a dataset."
        if self.size > limit:
            by_top: Counter[str] = Counter()
            for name, size in self.sizes.items():
                by_top["".join(name.partition("/")[:2])] += size
            largest = by_top.most_common(_MAX_NAMED)
            listed = ", ".join(f"{name} ({format_bytes(size)})" for name, size in largest)
            raise RunyardError(
                f"{self.root} holds {format_bytes(self.size)}, and code may have {format_bytes(limit)}. "
                f"The largest are {listed}. {advice}"
            )
        if len(self.sizes) > most_files:
            [(fullest, count)] = Counter(name.partition("/")[0] for name in self.sizes).most_common(1)
            raise RunyardError(
                f"{self.root} holds {len(self.sizes):,} files, {count:,} of them in {fullest}, "
                f"and code may have {most_files:,}. {advice}"
            )

    def links_leading_out(self) -> list[str]:
        links = (name for name in self.sizes if (self.root / name).is_symlink())
        return [name for name in links if not self._holds(name)]

    def digest(self) -> str:
        """SHA-256 of the tar before compression, which differs between versions of zlib."""
        self._write(sink := _Hashing())
        return sink.hash.hexdigest()

    def pack(self, file: IO[bytes]) -> None:
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as compressed:
            self._write(compressed)

    def _write(self, sink: Any) -> None:
        facts = {COMMIT_HEADER: self.commit, DIRTY_HEADER: self.dirty}
        headers = {key: str(value).lower() for key, value in facts.items() if value is not None}
        with tarfile.open(fileobj=sink, mode="w|", pax_headers=headers, encoding="utf-8") as archive:
            for name in self.sizes:
                entry = tarfile.TarInfo(name)
                if (self.root / name).is_symlink():
                    entry.type, entry.linkname = tarfile.SYMTYPE, self._destination(name)
                    archive.addfile(entry)
                    continue
                with open(self.root / name, "rb") as file:
                    status = os.fstat(file.fileno())
                    entry.size, entry.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
                    # Windows has no such bit.
                    if os.name == "nt" and file.peek(2).startswith(b"#!"):
                        entry.mode = 0o755
                    archive.addfile(entry, file)

    def _destination(self, name: str) -> str:
        """An absolute link into the folder becomes relative, since the job has the folder elsewhere."""
        link = self.root / name
        destination = Path(os.readlink(link))
        if destination.is_absolute() and self._holds(name):
            destination = Path(os.path.relpath(os.path.realpath(link), link.parent))
        return destination.as_posix()

    def _holds(self, name: str) -> bool:
        return Path(os.path.realpath(self.root / name)).is_relative_to(self.root)


class _Hashing:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.write = self.hash.update
