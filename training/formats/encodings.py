"""Tells which encoding a text file was saved with."""

import codecs
import re

OPENING_SIZE = 4096
LFS_POINTER = "version https://git-lfs.github.com/spec/"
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


def unicode_encoding(head: bytes) -> str:
    """By a file's first OPENING_SIZE bytes. "utf-8" is also the answer for what is not Unicode."""
    for mark, encoding in MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each Latin character.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) <= len(head) / 100:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def has_utf8(text: str) -> bool:
    """Whether text that was decoded with `surrogateescape` holds any good UTF-8 beyond ASCII."""
    return not UNDECODED.sub("", text).isascii()


def as_windows_1252(text: str) -> str | None:
    """Text that was decoded with `surrogateescape`, read again; None if it makes no sense that way."""
    text = text.encode("utf-8", "surrogateescape").decode("cp1252", "surrogateescape")
    return None if NOT_WESTERN.search(text) else text
