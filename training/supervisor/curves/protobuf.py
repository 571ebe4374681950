"""As much of the protocol buffer wire format as event files need. Damage raises ValueError."""

from collections.abc import Iterator

_FIXED_BYTES = {1: 8, 5: 4}


def fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Each field's number, with its varint or its bytes."""
    position = 0
    while position < len(data):
        key, position = _varint(data, position)
        if key & 7 == 0:
            value, position = _varint(data, position)
            yield key >> 3, value
            continue
        size, position = (
            _varint(data, position) if key & 7 == 2 else (_FIXED_BYTES.get(key & 7, -1), position)
        )
        if not 0 <= size <= len(data) - position:
            raise ValueError("a field is cut short")
        yield key >> 3, data[position : position + size]
        position += size


def first_varint(value: int | bytes) -> int:
    """Of a repeated field, which may or may not be packed."""
    return signed(value if isinstance(value, int) else _varint(value, 0)[0])


def signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while position < len(data) and shift < 70:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7
    raise ValueError("a number is cut short")
