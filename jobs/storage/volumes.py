"""Read and write inside a folder whose contents a job controls.

A job can swap any name for a symlink at any moment. So links are resolved once, checked to stay
inside, and the result is then opened name by name with O_NOFOLLOW.
"""

import errno
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Protocol

from runyard.errors import DiskFull, SpecError

MAX_DEPTH = 100
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_DRAFT = re.compile(r"\.runyard-[0-9a-f]{12}\.part")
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
    executable: bool = False
    modified_ns: int = 0

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Volume:
    """Reads raise OSError for a path that is missing or leads outside; writes raise SpecError or DiskFull."""

    def __init__(self, root: Path, foreign: bool = False) -> None:
        self.root = root
        self.foreign = foreign  # not Runyard's to write to, not even a note on a file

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
                if _DRAFT.fullmatch(child.name):
                    continue
                with suppress(FileNotFoundError):  # a running job may delete as we read
                    name = os.fsencode(child.name).decode(errors="backslashreplace")
                    found.append(self._followed(_entry(prefix + name, child.stat(follow_symlinks=False))))
        return sorted(found, key=_natural_order)

    def real_path(self, path: str) -> str:
        """Where a path leads once its links are followed."""
        return os.fsencode("/".join(self._resolve(path))).decode(errors="backslashreplace")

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

    def write(self, path: str, source: Readable, executable: bool = False) -> None:
        """Add or replace a file, whole or not at all. No link is followed."""
        with self.creating(path, executable) as file:
            shutil.copyfileobj(source, file, 1 << 20)

    @contextmanager
    def creating(self, path: str, executable: bool = False) -> Iterator[BinaryIO]:
        """A new file that takes its name if the block ends well."""
        with self._drafting(path) as (folder, draft):
            flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755 if executable else 0o644
            with open(os.open(draft, flags, mode, dir_fd=folder), "wb") as file:
                yield file

    def adopt(self, path: str, file: BinaryIO) -> None:
        """Give an open file a name here: a hard link where the file system can, else a copy."""
        with self._drafting(path) as (folder, draft), suppress(OSError):
            os.link(f"/proc/self/fd/{file.fileno()}", draft, dst_dir_fd=folder, follow_symlinks=True)
            return
        file.seek(0)
        self.write(path, file, bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR))

    def link(self, path: str, source: "Volume", source_path: str) -> None:
        """Share another volume's file. A change to one in place is a change to both."""
        with source.open(source_path) as file:
            self.adopt(path, file)

    def make_folder(self, path: str) -> None:
        with explained(path), self._open_folder(check_path(path), create=True):
            pass

    def move(self, path: str, new_path: str) -> None:
        """Raises FileNotFoundError if there is nothing at `path`. A link is moved, not its target."""
        *new_folders, new_name = check_path(new_path)
        with (
            self._parent(path) as (folder, name),
            explained(new_path),
            self._open_folder(new_folders, create=True) as new_folder,
        ):
            os.replace(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)

    def remove(self, path: str) -> None:
        """Raises FileNotFoundError if there is nothing at `path`. A link is removed, not its target."""
        with self._parent(path) as (folder, name), explained(path, "delete"):
            if stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                shutil.rmtree(name, dir_fd=folder)
            else:
                os.unlink(name, dir_fd=folder)

    def remove_drafts(self) -> None:
        """Those that a crash has left. Call only while nothing writes."""
        for _, _, names, folder in os.fwalk(self.root):
            for name in filter(_DRAFT.fullmatch, names):
                os.unlink(name, dir_fd=folder)

    @contextmanager
    def _drafting(self, path: str) -> Iterator[tuple[int, str]]:
        """A folder and an unused name in it. If the block makes a file of that name, it becomes `path`."""
        *folders, name = check_path(path)
        draft = f".runyard-{os.urandom(6).hex()}.part"
        with explained(path), self._open_folder(folders, create=True) as folder:
            try:
                yield folder, draft
                if os.access(draft, os.F_OK, dir_fd=folder):
                    os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    @contextmanager
    def _parent(self, path: str) -> Iterator[tuple[int, str]]:
        """The folder that holds something which exists, and its name there."""
        *folders, name = check_path(path)
        try:
            with self._open_folder(self._resolve("/".join(folders))) as folder:
                if not _is_in(folder, name) and not _is_in(folder, name := _unescaped(name)):
                    raise FileNotFoundError(path)
                yield folder, name
        except NotADirectoryError:
            raise FileNotFoundError(path) from None

    def _followed(self, entry: Entry) -> Entry:
        if entry.is_link:
            with suppress(OSError):
                target = self.entry(entry.path)
                return replace(target, is_link=True)
        return entry

    def _resolve(self, path: str) -> list[str]:
        if "\0" in path:
            raise FileNotFoundError(path)
        root = Path(os.path.realpath(self.root))
        wanted = root.joinpath(*_split(path))
        if not os.path.lexists(wanted):
            wanted = root.joinpath(*_split(_unescaped(path)))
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


def check_path(path: str) -> list[str]:
    """The names in a path that may be written to."""
    names = _split(path)
    if not names or ".." in names or re.search("[\0\ud800-\udfff]", path):
        raise SpecError({"path": f"{path!r} is not a path inside the folder."})
    if len(names) > MAX_DEPTH:
        raise SpecError({"path": f'"{path[:100]}…" is more than {MAX_DEPTH} levels deep.'})
    return names


@contextmanager
def explained(path: str, verb: str = "write") -> Iterator[None]:
    """Turns the system's refusal into an error for the user."""
    try:
        yield
    except RecursionError:
        raise SpecError({"path": f'Cannot {verb} "{path}": its folders are nested too deep.'}) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f'The server\'s disk is full, so "{path}" was not stored.') from None
        if error.errno in (errno.ENOTDIR, errno.ELOOP):
            cause = "a file or link stands where its path needs a folder"
        else:
            cause = error.strerror or str(error)
        raise SpecError({"path": f'Cannot {verb} "{path}": {cause}.'}) from None


def quoted(name: str) -> str:
    """A name from outside, fit for a message: short, and without characters that a terminal obeys."""
    shown = name if len(name) <= 200 else f"{name[:200]}…"
    return '"' + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in shown) + '"'


def _is_in(folder: int, name: str) -> bool:
    return os.access(name, os.F_OK, dir_fd=folder, follow_symlinks=False)


def _unescaped(path: str) -> str:
    return os.fsdecode(_ESCAPED_BYTE.sub(lambda match: bytes([int(match[1], 16)]), os.fsencode(path)))


def _split(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _entry(path: str, status: os.stat_result) -> Entry:
    kind = {stat.S_IFREG: "file", stat.S_IFDIR: "folder"}.get(stat.S_IFMT(status.st_mode), "other")
    modified_at = datetime.fromtimestamp(min(max(status.st_mtime, 0), 2**33), UTC)
    size, executable = (status.st_size, bool(status.st_mode & stat.S_IXUSR)) if kind == "file" else (0, False)
    return Entry(path, kind, size, modified_at, stat.S_ISLNK(status.st_mode), executable, status.st_mtime_ns)


def _natural_order(entry: Entry) -> tuple[bool, str]:
    return entry.kind != "folder", re.sub(r"[0-9]+", lambda number: number[0].zfill(20), entry.name.lower())
