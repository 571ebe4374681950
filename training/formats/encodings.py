"""What a data file may be that is not Unicode text: Windows-1252, or a Git LFS pointer."""

import re

LFS_POINTER = "version https://git-lfs.github.com/spec/"
UNDECODED = re.compile("[\udc80-\udcff]")
# Any bytes decode as Windows-1252. Text in another code page gives itself away by long runs of
# accents, by symbols or capitals inside words, or by letters that Western languages hardly use.
NOT_WESTERN = re.compile(
    r"[À-ÿ]{4}|[a-z][À-ÖØ-ÞŒŠŽŸ]|[^\W\d][‚ƒ„†‡ˆ‰‹˜›¡-¬¯-³¶¸-¿][^\W\d]|(?<!\w)[ŽÒÓÔ](?!\w)|[¹³ƒ][a-z]|[\udc80-\udcff]"
)


def has_utf8(text: str) -> bool:
    """Whether text that was decoded with `surrogateescape` holds any good UTF-8 beyond ASCII."""
    return not UNDECODED.sub("", text).isascii()


def as_windows_1252(text: str) -> str | None:
    """Text that was decoded with `surrogateescape`, read again; None if it makes no sense that way."""
    text = text.encode("utf-8", "surrogateescape").decode("cp1252", "surrogateescape")
    return None if NOT_WESTERN.search(text) else text
