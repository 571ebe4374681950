"""Tell which Unicode encoding a file was saved with. Only the standard library, for the supervisor's sake."""

import codecs

OPENING_SIZE = 4096
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def unicode_encoding(data: bytes) -> str:
    """By a file's first OPENING_SIZE bytes. "utf-8" is also the answer for what is not Unicode."""
    head = data[:OPENING_SIZE]
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each Latin character.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) <= len(head) / 100:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def decode(data: bytes, errors: str = "strict") -> str:
    """A whole file, without its byte-order mark."""
    return data.decode(unicode_encoding(data), errors).removeprefix("\ufeff")
