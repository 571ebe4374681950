"""Reads a file's lines in whichever encoding and line ending it was saved with."""

import codecs
import io
import re
from collections.abc import Iterator

from training.engine.console import UserError, say
from training.engine.data.files import DataFile

MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
UNDECODED = re.compile("[\udc80-\udcff]")
# Any bytes decode as Windows-1252. Text in another code page gives itself away by long runs of
# accents, by symbols or capitals inside words, or by letters that Western languages hardly use.
NOT_WESTERN = re.compile(
    r"[À-ÿ]{4}|[a-z][À-ÖØ-ÞŒŠŽŸ]|[^\W\d][‚ƒ„†‡ˆ‰‹˜›¡-¬¯-³¶¸-¿][^\W\d]|(?<!\w)[ŽÒÓÔ](?!\w)|[¹³ƒ][a-z]|[\udc80-\udcff]"
)


def read_lines(file: DataFile, longest: int = -1, quietly: bool = False) -> Iterator[str]:
    """Each line with its `\\n`; one of more than `longest` characters comes in pieces."""
    encoding = _unicode_encoding(file)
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
            if number == 1 and line.startswith("version https://git-lfs.github.com/spec/"):
                raise UserError(f"{file} is a Git LFS pointer and not the data; run `git lfs pull`.")
            # Files joined with `cat` keep their byte-order marks, and DOS tools end a file with Ctrl-Z.
            yield line.lstrip("\ufeff").removesuffix("\x1a")
            number += line.endswith("\n")


def _unicode_encoding(file: DataFile) -> str:
    with file.open() as raw:
        head = raw.read(4096)
    for mark, encoding in MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each Latin character.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) <= len(head) / 100:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


class _Windows1252:
    """Reads a file that is not UTF-8 as Windows-1252, as long as all of it makes sense that way."""

    def __init__(self, file: DataFile, quietly: bool) -> None:
        self._file, self._quietly = file, quietly
        self._first_utf8 = self._first_legacy = 0

    def repair(self, line: str, number: int) -> str:
        is_legacy = UNDECODED.search(line) is not None
        if not is_legacy or not UNDECODED.sub("", line).isascii():
            self._first_utf8 = self._first_utf8 or number
        if is_legacy:
            line = line.encode("utf-8", "surrogateescape").decode("cp1252", "surrogateescape")
            if NOT_WESTERN.search(line):
                raise UserError(
                    f"{self._file}, line {number}: is neither UTF-8 nor Windows-1252. Save the file as UTF-8."
                )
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
