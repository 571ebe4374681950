"""Zip and tar archives as one sequence of members."""

import bz2
import gzip
import lzma
import os
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, BinaryIO, Literal, cast

from jobs.storage.volumes import quoted
from jobs.transfers.archives.names import Decoder
from jobs.transfers.archives.zip_streams import chunks_of_member
from jobs.transfers.errors import BadArchive

CHUNK_BYTES = 1 << 20
# Both libraries hold these in memory, at whatever size the archive claims.
MAX_ZIP_INDEX_BYTES = 256 << 20
MAX_TAR_HEADER_BYTES = 8 << 20
MAX_LINK_BYTES = 4096
MAX_PADDING_BYTES = 64 << 20
_COMPRESSIONS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")
# What the libraries raise for damaged input. An OSError of theirs has no errno.
DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, struct.error),
    *(EOFError, OSError, ValueError, OverflowError, RecursionError, NotImplementedError, IndexError),
)


@dataclass(frozen=True)
class Member:
    name: str
    kind: Literal["file", "folder", "symlink", "hardlink", "special"]
    size: int  # as claimed
    chunks: Callable[[], Iterator[bytes]]
    executable: bool = False
    target: str = ""  # of a link


def members(file: BinaryIO, decoder: Decoder) -> Iterator[Member]:
    """A member's chunks must be read before the next member is."""
    return (_zip_members if _start(file).startswith(_ZIP_STARTS) else _tar_members)(file, decoder)


def is_zip_or_tar_like(file: BinaryIO) -> bool:
    """Judged without decompressing anything."""
    start = _start(file)
    return start.startswith((*_ZIP_STARTS, *_COMPRESSIONS)) or _is_tar_header(start)


def is_archive(file: BinaryIO) -> bool:
    with suppress(*DAMAGE):
        return _start(file).startswith(_ZIP_STARTS) or _is_tar_header(_decompressed(file).read(512))
    return False


def _zip_members(file: BinaryIO, decoder: Decoder) -> Iterator[Member]:
    rationed = _Rationed(file, MAX_ZIP_INDEX_BYTES, "The archive's list of members is too large.")
    with zipfile.ZipFile(cast(IO[bytes], rationed)) as archive:
        rationed.left = None
        _check_zip_count(file, archive)
        for info in archive.infolist():
            # Some Windows tools write backslashes. They are replaced late: in cp932 one can be half a letter.
            name = _zip_name(info, decoder).replace("\\", "/")
            mode = info.external_attr >> 16 if info.create_system in (3, 19) else 0  # Unix, macOS
            chunks = partial(chunks_of_member, archive, info, name, CHUNK_BYTES)
            if name.endswith("/") or stat.S_ISDIR(mode) or (info.external_attr & 0x10 and not info.file_size):
                yield Member(name, "folder", 0, chunks)
            elif stat.S_ISLNK(mode) and info.file_size <= MAX_LINK_BYTES:
                target = decoder.decode(b"".join(chunks()), ("cp1252",))
                yield Member(name, "symlink", 0, chunks, target=target)
            elif stat.S_IFMT(mode) in (0, stat.S_IFREG):
                yield Member(name, "file", info.file_size, chunks, bool(mode & stat.S_IXUSR))
            else:
                yield Member(name, "special", 0, chunks)


def _check_zip_count(file: BinaryIO, archive: zipfile.ZipFile) -> None:
    """`zipfile` does not notice when a damaged entry of the index swallows those after it."""
    file.seek(max(file.seek(0, os.SEEK_END) - (1 << 17), 0))
    [stated] = struct.unpack_from("<6xH", file.read().rpartition(b"PK\x05\x06")[2])
    if stated not in (0xFFFF, len(archive.infolist()) & 0xFFFF):
        raise zipfile.BadZipFile("members are missing from its index")


def _zip_name(info: zipfile.ZipInfo, decoder: Decoder) -> str:
    if info.flag_bits & 0x800:
        return info.orig_filename
    raw, extra = info.orig_filename.encode("cp437"), info.extra
    while len(extra) >= 4:
        tag, size = struct.unpack("<HH", extra[:4])
        data, extra = extra[4 : 4 + size], extra[4 + size :]
        # Info-ZIP's Unicode Path, which WinRAR and WinZip write too. Its CRC tells if it is stale.
        if tag == 0x7075 and data[:5] == struct.pack("<BL", 1, zlib.crc32(raw)) and data[5:]:
            return data[5:].decode()
    return decoder.decode(raw, ("cp850", "cp1252"))


def _tar_members(file: BinaryIO, decoder: Decoder) -> Iterator[Member]:
    def text(name: str) -> str:
        return decoder.decode(name.encode(errors="surrogateescape"), ("cp1252", "cp850"))

    if not _is_tar_header(_decompressed(file).read(512)):
        raise BadArchive("It is not a zip or tar archive.")
    stream = _Rationed(_decompressed(file), MAX_TAR_HEADER_BYTES, "A member's header is too large.")
    with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:", encoding="utf-8") as archive:
        while info := archive.next():
            stream.left = None
            archive.members.clear()  # type: ignore[attr-defined]  # or it would keep every header
            if len(archive.pax_headers) > 100 or len(info.linkname) > MAX_LINK_BYTES or info.size < 0:
                raise BadArchive(f"The header of {quoted(info.name)} is damaged or too large.")
            name, chunks = text(info.name), partial(_tar_chunks, archive, info)
            if info.isreg():
                yield Member(name, "file", info.size, chunks, bool(info.mode & stat.S_IXUSR))
            elif info.issym() or info.islnk():
                yield Member(
                    name, "symlink" if info.issym() else "hardlink", 0, chunks, False, text(info.linkname)
                )
            else:
                yield Member(name, "folder" if info.isdir() else "special", 0, chunks)
            stream.left = MAX_TAR_HEADER_BYTES
    _check_tar_end(stream)


def _tar_chunks(archive: tarfile.TarFile, info: tarfile.TarInfo) -> Iterator[bytes]:
    with cast(IO[bytes], archive.extractfile(info)) as content:
        yield from iter(partial(content.read, CHUNK_BYTES), b"")


def _check_tar_end(stream: "_Rationed") -> None:
    """`tarfile` takes a missing or damaged header for the end. Reading on also checks gzip's CRC."""
    if stream.last_read != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("a header or the end mark is missing")
    stream.left = MAX_PADDING_BYTES
    while chunk := stream.read(CHUNK_BYTES):
        if chunk.strip(b"\0"):
            raise tarfile.ReadError("there is data after the end mark")


def _start(file: BinaryIO) -> bytes:
    file.seek(0)
    start = file.read(512)
    file.seek(0)
    return start


def _decompressed(file: BinaryIO) -> BinaryIO:
    start = _start(file)
    if not _is_tar_header(start):  # a first member's name may begin as a compression's mark does
        for mark, decompress in _COMPRESSIONS.items():
            if start.startswith(mark):
                return decompress(file)
    return file


def _is_tar_header(block: bytes) -> bool:
    with suppress(tarfile.HeaderError):
        return bool(tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape"))
    return False


class _Rationed:
    """A file from which only `left` more bytes may be read. None lifts that."""

    def __init__(self, file: BinaryIO, left: int, refusal: str) -> None:
        self._file, self._refusal = file, refusal
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.left: int | None = left
        self.last_read = b""

    def read(self, size: int = -1) -> bytes:
        if self.left is not None and size > self.left:
            raise BadArchive(self._refusal)
        self.last_read = self._file.read(size)
        if self.left is not None:
            self.left -= len(self.last_read)
        return self.last_read
