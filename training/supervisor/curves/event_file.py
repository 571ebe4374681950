"""Read a TensorBoard event file that may still be growing.

A record is a uint64 length, its checksum, an Event message, and its checksum. The field numbers are
those of TensorFlow's event.proto, summary.proto and tensor.proto.
"""

import os
import re
import struct
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

from training.supervisor.curves.protobuf import fields, first_varint, signed

_HEADER = struct.Struct("<QI")
_READ_BYTES = 1 << 16
# Anything longer is an image, a graph or the like, and is stepped over.
_MAX_RECORD_BYTES = 4 << 20
# Whose plugins are remembered. Well over the series and texts that a job may have.
_MAX_TAGS = 50_000
_MAX_TAG_LENGTH = 1000
# A length of under 16 MiB, a checksum, and the wall time with which every Event begins.
_LIKE_A_RECORD = re.compile(rb"(?=(?!\0\0\0)...\0{5}....\x09)", re.DOTALL)
_HALF, _BFLOAT = 19, 14
_FORMATS = {1: "f", 2: "d", 3: "i", 4: "B", 5: "h", 6: "b", 9: "q", 10: "?", _HALF: "e", 22: "I", 23: "Q"}
_CONTENT, _FLOATS, _DOUBLES, _STRINGS, _HALVES = 4, 5, 6, 8, 13
_INTEGERS = (7, 10, 11, 16, 17)


class Entry(NamedTuple):
    tag: str
    # "simple_value", "tensor", or None for one that holds neither.
    kind: str | None
    plugin: str
    step: int
    time: float
    # A scalar, a text, or None for anything else.
    value: float | str | None


class EventFile:
    def __init__(self) -> None:
        self.offset = self.records = 0
        self.damaged = False
        # The time of the first record, which a writer adds as it opens the file.
        self.opened_at: float | None = None
        # Some writers name a tag's plugin only the first time.
        self._plugins: dict[str, str] = {}
        self._lost = False

    def read(self, descriptor: int) -> list[Entry]:
        """A bounded amount. The offset stays once nothing but a half-written record is left."""
        size = os.fstat(descriptor).st_size
        data = os.pread(descriptor, _READ_BYTES, self.offset)
        entries: list[Entry] = []
        position = 0
        while position + _HEADER.size <= len(data):
            length, checksum = _HEADER.unpack_from(data, position)
            if self._lost or checksum != _length_checksum(length):
                self.damaged = True
                position = self._find_record(data, position)
                if self._lost:
                    break
                continue
            start, end = position + _HEADER.size, position + _HEADER.size + length + 4
            if self.offset + end > size:
                break
            self.records += 1
            if length <= _MAX_RECORD_BYTES:
                record = data[start:end]
                if end > len(data):
                    record = os.pread(descriptor, end - start, self.offset + start)
                entries += self._checked(record[:-4], int.from_bytes(record[-4:], "little"))
            position = end
        self.offset += position
        if self._lost:
            self._skip_hole(descriptor, size)
        return entries

    def _find_record(self, data: bytes, start: int) -> int:
        for match in _LIKE_A_RECORD.finditer(data, start):
            length, checksum = _HEADER.unpack_from(data, match.start())
            if checksum == _length_checksum(length):
                self._lost = False
                return match.start()
        self._lost = True
        return max(start, len(data) - _HEADER.size)

    def _skip_hole(self, descriptor: int, size: int) -> None:
        """A sparse file can hold terabytes of nothing."""
        ahead = self.offset + _HEADER.size
        try:
            self.offset = os.lseek(descriptor, ahead, os.SEEK_DATA) - _HEADER.size
        except OSError:
            self.offset = max(self.offset, size - _HEADER.size)

    def _checked(self, message: bytes, checksum: int) -> list[Entry]:
        with suppress(ValueError, TypeError, AttributeError, struct.error):
            entries = self._entries(message)
            # The checksum is slow in Python, so it is worked out only where a value depends on it.
            if all(entry.value is None for entry in entries) or _checksum(message) == checksum:
                return entries
        self.damaged = True
        return []

    def _entries(self, message: bytes) -> list[Entry]:
        event: dict[int, Any] = dict(fields(message))
        (time,) = struct.unpack("<d", event.get(1, bytes(8)))
        if self.opened_at is None:
            self.opened_at = time
        step = signed(event.get(2, 0))
        return [self._entry(value, step, time) for number, value in fields(event.get(5, b"")) if number == 1]

    def _entry(self, message: Any, step: int, time: float) -> Entry:
        value: dict[int, Any] = dict(fields(message))
        tag = value.get(1, b"").decode(errors="replace")
        plugin = self._plugins.get(tag, "")
        if 9 in value:
            plugin_data: Any = dict(fields(value[9])).get(1, b"")
            name: Any = dict(fields(plugin_data)).get(1, b"")
            plugin = name[:_MAX_TAG_LENGTH].decode(errors="replace")
            if len(tag) <= _MAX_TAG_LENGTH and len(self._plugins) < _MAX_TAGS:
                self._plugins[tag] = plugin
        if 2 in value:
            return Entry(tag, "simple_value", plugin, step, time, struct.unpack("<f", value[2])[0])
        if 8 not in value:
            return Entry(tag, None, plugin, step, time, None)
        reader = {"scalars": _scalar, "text": _text}.get(plugin)
        return Entry(tag, "tensor", plugin, step, time, reader(value[8]) if reader else None)


def _scalar(message: bytes) -> float | None:
    tensor: dict[int, Any] = dict(fields(message))
    dtype, content = tensor.get(1), tensor.get(_CONTENT)
    if _HALVES in tensor:
        content = struct.pack("<H", first_varint(tensor[_HALVES]))
    if content and dtype == _BFLOAT:
        return struct.unpack_from("<f", b"\0\0" + content)[0]
    for data, layout in (
        (content, _FORMATS.get(dtype or 0)),
        (tensor.get(_FLOATS), "f"),
        (tensor.get(_DOUBLES), "d"),
    ):
        if data and layout:
            return float(struct.unpack_from(f"<{layout}", data)[0])
    return next((float(first_varint(tensor[number])) for number in _INTEGERS if number in tensor), None)


def _text(message: bytes) -> str:
    strings = [value for number, value in fields(message) if number == _STRINGS and isinstance(value, bytes)]
    return b"\n".join(strings).decode(errors="replace")


@lru_cache(maxsize=1024)
def _length_checksum(length: int) -> int:
    return _checksum(length.to_bytes(8, "little"))


def _checksum(data: bytes) -> int:
    """CRC-32C, rotated and offset as TFRecord stores it."""
    table, crc = _crc_table(), 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ (0x82F63B78 if crc & 1 else 0) for crc in table]
    return table
