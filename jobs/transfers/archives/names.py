"""What a member of an archive is called."""

import re
from contextlib import suppress
from dataclasses import dataclass

from jobs.storage.volumes import quoted
from jobs.transfers.errors import BadArchive
from runyard.errors import SpecError

# Western European names have an accent here and there. Other scripts, misread, are long runs of them.
_WESTERN = re.compile("(?:[ -~]|(?<![^ -~]{2})[À-ÂÄ-ÏÑ-ÖØ-Üß-ïñ-öø-üŒœ°£€’–])*")
_MISPLACED_CAPITAL = re.compile("[a-z][À-Ü]")
_KANA = re.compile("[ぁ-ー]{2}")  # in cp932 every other byte of these looks like ASCII


def check_encoding(encoding: str) -> None:
    try:
        usable = not encoding or b"a/b.c".decode(encoding) == "a/b.c"
    except (LookupError, ValueError):
        usable = False
    if not usable:
        raise SpecError({"encoding": "Give an encoding of file names, such as cp932, gbk, cp866 or cp1252."})


@dataclass
class Decoder:
    """For names whose archive does not say how they are encoded."""

    encoding: str
    guess: str = ""  # a name that was taken for Western European

    def decode(self, raw: bytes, western: tuple[str, ...]) -> str:
        with suppress(UnicodeError):
            return raw.decode()
        if self.encoding:
            with suppress(UnicodeError):
                return raw.decode(self.encoding)
        elif not _KANA.search(raw.decode("cp932", errors="replace")):
            for name in (raw.decode(candidate, errors="replace") for candidate in western):
                if _WESTERN.fullmatch(name) and not _MISPLACED_CAPITAL.search(name):
                    self.guess = name
                    return name
        raise BadArchive(
            f"The name {quoted(raw.decode(errors='backslashreplace'))} is not in {self.encoding or 'UTF-8'}. "
            'Give the "encoding" of the names, such as cp932, gbk or cp866, or pack them again as UTF-8.'
        )

    @property
    def note(self) -> str:
        advice = 'If that is wrong, give their "encoding".'
        return self.guess and f"Names were read as Western European, as in {quoted(self.guess)}. {advice}"


def inside_path(name: str) -> str:
    """Empty for the archive's own top folder."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts or (parts and re.match("/|[A-Za-z]:/", name)):
        raise BadArchive(f"The member {quoted(name)} leads outside the archive's folder.")
    return "/".join(parts)
