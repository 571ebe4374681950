"""The local side of uploads and downloads."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from runyard.errors import RunyardError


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


def save(chunks: Iterable[bytes], folder: Path, name: str) -> Path:
    """Write a download under `folder`. An interrupted one leaves no partial file."""
    if name.startswith("/") or ".." in name.split("/"):
        raise RunyardError(f'The server named a file outside the folder: "{name}".')
    target = folder / name
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".runyard-{os.urandom(4).hex()}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return target


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:
        raise RunyardError(f"{folder} links back to a folder that holds it. Remove the link.")
    for child in sorted(folder.iterdir()):
        if child.is_dir():
            yield from _walk(child, (*ancestors, real))
        else:
            yield child
