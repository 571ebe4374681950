"""Finds the data files under a path, and opens them whatever their compression."""

import bz2
import gzip
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import pyarrow

from training.engine.console import UserError, say
from training.formats.names import format_of

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pyarrow.CompressedInputStream(file, "zstd"),
    ".zstd": lambda file: pyarrow.CompressedInputStream(file, "zstd"),
}
ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e|copying)([._-].*)?|(source|notice|changelog|citation|authors)(\.(md|txt|rst))?"
    r"|(dataset_infos?|dataset_dict|dataset-metadata|tokenizer|tokenizer_config|special_tokens_map)\.json",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class DataFile:
    """A file, a member of a zip archive, or the folder of one `save_to_disk` dataset."""

    path: Path
    name: PurePath
    """Relative to what the user gave; splits are told by it."""
    format: str | None
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with ExitStack() as stack:
            file: Any = stack.enter_context(self.path.open("rb"))
            if self.member:
                file = stack.enter_context(stack.enter_context(zipfile.ZipFile(file)).open(self.member))
            if decompress := DECOMPRESSORS.get(self.name.suffix.lower()):
                file = stack.enter_context(decompress(file))
            yield file


def find_files(path: Path) -> list[DataFile]:
    """In a fixed order. Those of no known format are included, so that the log can name them."""
    if path.is_dir():
        return list(_walk(path, PurePath(), frozenset()))
    if _is_zip(path):
        return list(_members(path, PurePath()))
    if re.search(r"\.(tar(\.\w+)?|tgz|7z|rar)$", path.name.lower()):
        raise UserError(f"{path} is an archive; unpack it, or use a zip file.")
    if not format_of(path):
        say(f"The name of {path} tells no format, so it is read as plain text.")
    return [DataFile(path, PurePath(path.name), format_of(path) or "text")]


def _walk(folder: Path, name: PurePath, above: frozenset[Path]) -> Iterator[DataFile]:
    if (folder / "state.json").exists() and (folder / "dataset_info.json").exists():
        yield DataFile(folder, name, "saved")
        return
    above |= {folder.resolve()}
    for entry in sorted(os.listdir(folder)):
        path = folder / entry
        if is_clutter(entry):
            continue
        if path.is_dir():
            if path.resolve() not in above:
                yield from _walk(path, name / entry, above)
        elif _is_zip(path):
            # An archive that lies beside its unpacked copy would count twice.
            if not path.with_suffix("").is_dir():
                yield from _members(path, name / entry)
        elif not ABOUT_THE_DATA.fullmatch(entry):
            yield DataFile(path, name / entry, format_of(path))


def _members(archive: Path, name: PurePath) -> Iterator[DataFile]:
    try:
        with zipfile.ZipFile(archive) as opened:
            members = sorted(info.filename for info in opened.infolist() if not info.is_dir())
    except zipfile.BadZipFile as error:
        raise UserError(f"Cannot read {archive}: {error}.") from None
    if any(PurePath(member).name == "state.json" for member in members):
        raise UserError(f"{archive} holds a save_to_disk folder; unpack it.")
    for member in members:
        inner = PurePath(member)
        if not any(map(is_clutter, inner.parts)) and not ABOUT_THE_DATA.fullmatch(inner.name):
            yield DataFile(archive, name / inner, format_of(inner), member)


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__", "lost+found")
