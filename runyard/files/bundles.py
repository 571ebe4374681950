"""Many small files in one request or answer: for each, a line of JSON and then `size` bytes."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from runyard.errors import RunyardError
from runyard.files.checksums import Checksum

# A larger file travels alone, and can be resumed.
MAX_FILE_BYTES = 1 << 20
MAX_FILES = 1000
_MAX_HEADER_BYTES = 1 << 16

Header = dict[str, Any]


class BrokenBundle(RunyardError):
    pass


def frame(path: str, content: bytes, executable: bool) -> bytes:
    checksum = str(Checksum().add(content))
    return _line(path=path, size=len(content), checksum=checksum, executable=executable) + content


def omission(path: str, why: str) -> bytes:
    """In an answer: a file that is `unchanged`, `absent`, `unreadable` or too `large` by now."""
    return _line(path=path, size=0, omitted=why)


def read(blocks: Iterable[bytes]) -> Iterator[tuple[Header, bytes]]:
    """Each file whole, and checked against its checksum."""
    buffer, header = bytearray(), None
    for block in blocks:
        buffer += block
        while True:
            if header is None:
                if (end := buffer.find(b"\n", 0, _MAX_HEADER_BYTES)) < 0:
                    break
                header = _header(buffer[:end])
                del buffer[: end + 1]
            if len(buffer) < header["size"]:
                break
            content = bytes(buffer[: header["size"]])
            del buffer[: header["size"]]
            if "omitted" not in header and not _matches(content, header.get("checksum")):
                raise BrokenBundle(f"{header['path']!r} does not match its checksum.")
            yield header, content
            header = None
        if header is None and len(buffer) >= _MAX_HEADER_BYTES:
            raise BrokenBundle("A file in the bundle is not led by a line of JSON.")
    if buffer or header:
        raise BrokenBundle("The bundle ends in the middle of a file.")


def _line(**header: Any) -> bytes:
    return json.dumps(header).encode() + b"\n"


def _header(line: bytearray) -> Header:
    try:
        header = json.loads(line)
        if (
            isinstance(header["path"], str)
            and type(header["size"]) is int
            and 0 <= header["size"] <= MAX_FILE_BYTES
        ):
            return header
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise BrokenBundle(
        f"Lead each file with a JSON line that gives its path and a size up to {MAX_FILE_BYTES}."
    )


def _matches(content: bytes, checksum: Any) -> bool:
    return isinstance(checksum, str) and str(Checksum(checksum).add(content)) == checksum
