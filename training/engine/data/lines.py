"""Reads a file's lines in whichever encoding and line ending it was saved with."""

import io
from collections.abc import Iterator

from runyard.unicode import OPENING_SIZE, unicode_encoding
from training.engine.console import UserError, say
from training.engine.data.files import DataFile
from training.formats.encodings import LFS_POINTER, UNDECODED, as_windows_1252, has_utf8


def read_lines(file: DataFile, longest: int = -1, quietly: bool = False) -> Iterator[str]:
    """Each line with its `\\n`; one of more than `longest` characters comes in pieces."""
    with file.open() as raw:
        encoding = unicode_encoding(raw.read(OPENING_SIZE))
    legacy = _Windows1252(file, quietly)
    with file.open() as raw:
        # Bad bytes pass at first, so that the message can name the line that they are on.
        errors = "surrogateescape" if encoding == "utf-8" else "replace"
        text = io.TextIOWrapper(raw, encoding, errors)
        number = 1
        while line := text.readline(longest):
            if "\0" in line:
                raise UserError(f"{file}, line {number}: has NUL bytes, so it is not text or is damaged.")
            if not line.isascii():
                if encoding == "utf-8":
                    line = legacy.repair(line, number)
                elif "\ufffd" in line:
                    raise UserError(f"{file}, line {number}: is not valid {encoding.upper()}.")
            if number == 1 and line.startswith(LFS_POINTER):
                raise UserError(f"{file} is a Git LFS pointer and not the data; run `git lfs pull`.")
            # Files joined with `cat` keep their byte-order marks, and DOS tools end a file with Ctrl-Z.
            yield line.lstrip("\ufeff").removesuffix("\x1a")
            number += line.endswith("\n")


class _Windows1252:
    """Reads a file that is not UTF-8 as Windows-1252, as long as all of it makes sense that way."""

    def __init__(self, file: DataFile, quietly: bool) -> None:
        self._file, self._quietly = file, quietly
        self._first_utf8 = self._first_legacy = 0

    def repair(self, line: str, number: int) -> str:
        is_legacy = UNDECODED.search(line) is not None
        if not is_legacy or has_utf8(line):
            self._first_utf8 = self._first_utf8 or number
        if is_legacy:
            if (western := as_windows_1252(line)) is None:
                raise UserError(
                    f"{self._file}, line {number}: is neither UTF-8 nor Windows-1252. Save the file as UTF-8."
                )
            line = western
            if not self._first_legacy and not self._first_utf8 and not self._quietly:
                word = next((word for word in line.split() if not word.isascii()), "")
                say(f"{self._file} is not UTF-8; read as Windows-1252, line {number} has {word[:40]!r}.")
            self._first_legacy = self._first_legacy or number
        if self._first_utf8 and self._first_legacy:
            raise UserError(
                f"{self._file}, line {self._first_legacy}: is not UTF-8, though line {self._first_utf8} "
                "has UTF-8 in it. Save the whole file as UTF-8."
            )
        return line
