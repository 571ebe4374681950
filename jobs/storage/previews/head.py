"""Reads the start of a file as text, whatever its compression, encoding and line ending."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

from jobs.storage.previews.columnar import unpack_zstd
from jobs.storage.previews.table import Malformed, sentences
from runyard.unicode import OPENING_SIZE, unicode_encoding
from training.formats.encodings import UNDECODED, as_windows_1252, has_utf8

HEAD_SIZE = 2 << 20
ROW_TOO_LONG = f"The first row does not end within {HEAD_SIZE >> 20} MiB, so the file is shown as text."
_ZSTD = b"\x28\xb5\x2f\xfd"
_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_NOT_IN_TEXT = re.compile("[\x00-\x06\x0e-\x19\x1c\x1d]")


@dataclass(frozen=True)
class Head:
    text: str  # lines end in \n
    is_cut: bool
    note: str


def read_head(file: BinaryIO, expects_text: bool) -> Head | None:
    """None if the file is not text."""
    data, is_cut, damage = _unpacked(file)
    encoding = unicode_encoding(data)
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape" if encoding == "utf-8" else "replace")
    # Unless told that this is the end, the decoder holds back a character that the limit has cut.
    text = decoder.decode(data, final=not is_cut)
    opening = text[:OPENING_SIZE]
    if "\0" in opening and not expects_text:
        return None
    if len(_NOT_IN_TEXT.findall(opening)) > 1 + len(opening) / 50:
        return None
    text, remark = _repaired(text)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files joined with `cat` keep their byte-order marks, and DOS tools end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    return Head(text, is_cut, sentences(damage, remark))


def _unpacked(file: BinaryIO) -> tuple[bytes, bool, str]:
    """The first bytes, whether more follow, and a note on damage."""
    packed = file.read(HEAD_SIZE + 1)
    is_cut = len(packed) > HEAD_SIZE
    decompress = next((opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, packed)), None)
    data = bytearray()
    if packed.startswith(_ZSTD):
        data += unpack_zstd(file, HEAD_SIZE + 1)
        is_cut = False
    elif decompress is None:
        data += packed
    else:
        # From memory, since a stream can go on for gigabytes without yielding a byte.
        try:
            with decompress(io.BytesIO(packed)) as stream:
                while len(data) <= HEAD_SIZE and (piece := stream.read1(1 << 16)):
                    data += piece
        except (EOFError, OSError, zlib.error, lzma.LZMAError, MemoryError) as error:
            if not data:
                raise Malformed("The file is compressed, and damaged or incomplete.") from None
            if not (is_cut and isinstance(error, EOFError)):
                return bytes(data), True, "The compressed file is damaged or incomplete."
    return bytes(data[:HEAD_SIZE]), is_cut or len(data) > HEAD_SIZE, ""


def _repaired(text: str) -> tuple[str, str]:
    if not UNDECODED.search(text):
        return text, ""
    if not has_utf8(text) and (western := as_windows_1252(text)):
        return western, "The file is not UTF-8, and was read as Windows-1252."
    return UNDECODED.sub("\ufffd", text), "Bytes that are not UTF-8 are shown as \ufffd."
