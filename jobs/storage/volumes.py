"""Read and write inside a folder whose contents a job controls.

A job can swap any name for a symlink at any moment. So links are resolved once, checked to stay
inside, and the result is then opened name by name with O_NOFOLLOW.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Protocol

from runyard.errors import SpecError

_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


class Readable(Protocol):
    def read(self, size: int = -1, /) -> bytes: ...


@dataclass(frozen=True)
class Entry:
    path: str  # bytes that are not UTF-8 are spelt \xNN
    kind: str  # "file", "folder", or "other" for special files and links that are not followed
    size: int
    modified_at: datetime
    is_link: bool = False

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Volume:
    """Reads raise OSError for a path that is missing or leads outside."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def entry(self, path: str) -> Entry:
        *folders, name = self._resolve(path) or ["."]
        with self._open_folder(folders) as folder:
            return _entry("/".join(_split(path)), os.stat(name, dir_fd=folder, follow_symlinks=False))

    def entries(self, path: str = "") -> list[Entry]:
        """A folder's contents: folders first, numbers in names in their natural order."""
        prefix = "".join(f"{name}/" for name in _split(path))
        found = []
        with self._open_folder(self._resolve(path)) as folder, os.scandir(folder) as children:
            for child in children:
                with suppress(FileNotFoundError):  # a running job may delete as we read
                    name = os.fsencode(child.name).decode(errors="backslashreplace")
                    found.append(self._followed(_entry(prefix + name, child.stat(follow_symlinks=False))))
        return sorted(found, key=_natural_order)

    def walk(self, path: str = "") -> Iterator[Entry]:
        """Everything but folders at or under a path. A link to a folder is not entered: it could loop."""
        pending = [self.entry(path)]
        while pending:
            entry = pending.pop()
            if entry.kind != "folder":
                yield entry
            elif entry.is_link:
                yield Entry(entry.path, "other", 0, entry.modified_at, is_link=True)
            else:
                with suppress(FileNotFoundError):
                    pending.extend(reversed(self.entries(entry.path)))

    def open(self, path: str) -> BinaryIO:
        *folders, name = self._resolve(path) or ["."]
        with self._open_folder(folders) as folder:
            # Without O_NONBLOCK, opening a FIFO would wait for a writer.
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(f"{path} is not a file")
        return open(descriptor, "rb")

    def write(self, path: str, source: Readable) -> None:
        """Add or replace a file, whole or not at all. No link is followed."""
        names = _split(path)
        if not names or ".." in names or "\0" in path:
            raise SpecError({"path": f'"{path}" is not a path inside the folder.'})
        draft = f".runyard-{os.urandom(6).hex()}.part"
        try:
            with self._open_folder(names[:-1], create=True) as folder:
                try:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                    with open(os.open(draft, flags, 0o644, dir_fd=folder), "wb") as file:
                        shutil.copyfileobj(source, file, 1 << 20)
                    os.replace(draft, names[-1], src_dir_fd=folder, dst_dir_fd=folder)
                finally:
                    with suppress(FileNotFoundError):
                        os.unlink(draft, dir_fd=folder)
        except OSError as error:
            raise SpecError({"path": f'Cannot write "{path}": {error.strerror}.'}) from None

    def _followed(self, entry: Entry) -> Entry:
        if entry.is_link:
            with suppress(OSError):
                target = self.entry(entry.path)
                return Entry(entry.path, target.kind, target.size, target.modified_at, is_link=True)
        return entry

    def _resolve(self, path: str) -> list[str]:
        if "\0" in path:
            raise FileNotFoundError(path)
        root = Path(os.path.realpath(self.root))
        wanted = root.joinpath(*_split(path))
        if not os.path.lexists(wanted):
            raw = _ESCAPED_BYTE.sub(lambda match: bytes([int(match[1], 16)]), os.fsencode(path))
            wanted = root.joinpath(*_split(os.fsdecode(raw)))
        real = Path(os.path.realpath(wanted))
        if not real.is_relative_to(root):
            raise FileNotFoundError(f"{path} leads outside its folder")
        return list(real.relative_to(root).parts)

    @contextmanager
    def _open_folder(self, names: list[str], create: bool = False) -> Iterator[int]:
        folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in names:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                parent, folder = folder, os.open(name, _FOLDER_FLAGS, dir_fd=folder)
                os.close(parent)
            yield folder
        finally:
            os.close(folder)


def _split(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _entry(path: str, status: os.stat_result) -> Entry:
    kind = {stat.S_IFREG: "file", stat.S_IFDIR: "folder"}.get(stat.S_IFMT(status.st_mode), "other")
    modified_at = datetime.fromtimestamp(min(max(status.st_mtime, 0), 2**33), UTC)
    return Entry(
        path, kind, status.st_size if kind == "file" else 0, modified_at, stat.S_ISLNK(status.st_mode)
    )


def _natural_order(entry: Entry) -> tuple[bool, str]:
    return entry.kind != "folder", re.sub(r"[0-9]+", lambda number: number[0].zfill(20), entry.name.lower())
