"""A zip member's bytes, in chunks of a bounded size."""

import bz2
import copy
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from jobs.storage.volumes import quoted
from jobs.transfers.errors import BadArchive

_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}


def chunks_of_member(
    archive: zipfile.ZipFile, info: zipfile.ZipInfo, name: str, size: int
) -> Iterator[bytes]:
    if info.flag_bits & 0x41:
        raise BadArchive(f"{quoted(name)} is encrypted. Pack it again without a password.")
    if info.header_offset < 0:
        raise zipfile.BadZipFile("a member lies before the start")
    if info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with archive.open(info) as content:
            while chunk := content.read(size):
                yield chunk
    elif info.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        yield from _expanded(archive, info, size)
    else:
        method = _OTHER_METHODS.get(info.compress_type, f"method {info.compress_type}")
        advice = "Pack it again with Deflate, or as a tar."
        raise BadArchive(f"{quoted(name)} is compressed with {method}, which Runyard cannot read. {advice}")


def _expanded(archive: zipfile.ZipFile, info: zipfile.ZipInfo, size: int) -> Iterator[bytes]:
    """For these methods `zipfile` expands each piece whole, and a kilobyte can stand for gigabytes."""
    stored = copy.copy(info)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, info.compress_size
    del stored.CRC  # it is that of the expanded bytes
    left, crc = info.file_size, 0
    with archive.open(stored) as packed:
        decompressor = bz2.BZ2Decompressor() if info.compress_type == zipfile.ZIP_BZIP2 else _lzma(packed)
        while left and not decompressor.eof:
            data = packed.read(size) if decompressor.needs_input else b""
            if decompressor.needs_input and not data:
                break
            chunk = decompressor.decompress(data, min(size, left))
            left, crc = left - len(chunk), zlib.crc32(chunk, crc)
            yield chunk
    if left or crc != info.CRC:
        raise zipfile.BadZipFile(f"Bad CRC-32 for file {info.filename!r}")


def _lzma(packed: IO[bytes]) -> lzma.LZMADecompressor:
    properties, dictionary = struct.unpack("<4xBL", packed.read(9))
    options = {"lc": properties % 9, "lp": properties // 9 % 5, "pb": properties // 45}
    filters = [{"id": lzma.FILTER_LZMA1, "dict_size": min(dictionary, 1 << 28), **options}]
    return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=filters)
