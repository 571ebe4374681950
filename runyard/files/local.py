"""The local side of uploads and downloads."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from runyard.errors import RunyardError
from runyard.files.checksums import Checksum

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")


def files_under(path: Path) -> dict[str, Path]:
    """The files to send for a file or folder, by the name that each gets. Links are followed."""
    if not path.exists():
        raise RunyardError(f"{path} does not exist.")
    found = _walk(path, ()) if path.is_dir() else [path]
    base = path if path.is_dir() else path.parent
    files = {file.relative_to(base).as_posix(): file for file in found}
    if not files:
        raise RunyardError(f"{path} holds no files.")
    for name, file in files.items():
        if not file.is_file():
            raise RunyardError(f"{file} is not a regular file. Remove it, or mend the link.")
        if any("\ud800" <= character <= "\udfff" for character in name):
            raise RunyardError(f"The name {os.fsencode(file)!r} is not UTF-8. Rename the file.")
    return files


def inside(folder: Path, name: str) -> Path:
    """Where a download of that name goes."""
    if name.startswith("/") or ".." in name.split("/"):
        raise RunyardError(f'The server named a file outside the folder: "{name}".')
    return folder / name


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(ARCHIVE_SUFFIXES)


def is_executable(status: os.stat_result) -> bool:
    return bool(status.st_mode & stat.S_IXUSR)


def checksum_at(path: Path, size: int) -> str:
    with path.open("rb") as file:
        return str(Checksum().add_file(file, size))


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:
        raise RunyardError(f"{folder} links back to a folder that holds it. Remove the link.")
    for child in sorted(folder.iterdir()):
        if child.is_dir():
            yield from _walk(child, (*ancestors, real))
        else:
            yield child
