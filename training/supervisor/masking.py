"""Keep secret values out of everything that is recorded of a job."""

import binascii
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

MASK = b"***"
# A shorter line of a value, such as JSON's "}," is too common to be hidden wherever it occurs.
_SHORTEST_PART = 6
_ANCHOR_BYTES = 8
# Of output that may be the start of a secret, the screen shows this much, and at most a quarter of it.
_GLIMPSE_BYTES = 4
COLOUR = re.compile(r"\x1b\[[0-9;:]*m")


class Masker:
    def __init__(self, values: Iterable[str] = ()) -> None:
        forms = {form for value in values for form in _forms(value.strip())}
        self._patterns = sorted(form.encode() for form in forms if form)
        # Each short beginning of a pattern, with the length of the shortest pattern that begins so.
        self._beginnings: dict[bytes, int] = {}
        for pattern in sorted(self._patterns, key=len, reverse=True):
            for size in range(1, min(len(pattern), _ANCHOR_BYTES)):
                self._beginnings[pattern[:size]] = len(pattern)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def text(self, text: str) -> str:
        if not self._patterns:
            return text
        data = text.encode(errors="surrogatepass")
        return self.cover(data, len(data))[0].decode(errors="surrogatepass")

    def lines(self, text: str) -> str:
        """Lines as a terminal left them, where a highlighter may have coloured a part of a secret."""
        if not self._patterns or "\x1b" not in text:
            return self.text(text)
        plain = COLOUR.sub("", text)
        masked = self.text(plain)
        return text if masked == plain else masked

    def open_line(self, line: str) -> str:
        """A line that may yet grow into a secret."""
        if not self._patterns:
            return line
        data = COLOUR.sub("", line).encode()
        undecided = self.undecided_from(data)
        if self.may_show(data[undecided:]):
            return self.lines(line)
        return self.cover(data, undecided)[0].decode()

    def may_show(self, undecided: bytes) -> bool:
        return not undecided or len(undecided) <= min(_GLIMPSE_BYTES, self._beginnings.get(undecided, 0) // 4)

    def undecided_from(self, data: bytes) -> int:
        """Where the longest end of `data` begins that more bytes could turn into a secret."""
        end = len(data)
        short = range(max(0, end - _ANCHOR_BYTES + 1), end)
        first = next((start for start in short if data[start:] in self._beginnings), end)
        view = memoryview(data)
        for pattern in self._patterns:
            start = max(0, end - len(pattern) + 1) - 1
            while 0 <= (start := data.find(pattern[:_ANCHOR_BYTES], start + 1)) < first:
                if pattern.startswith(view[start:]):
                    first = start
        return first

    def cover(self, data: bytes, end: int, covered: int = 0) -> tuple[bytes, int]:
        """Mask `data[:end]`, whose first `covered` bytes an earlier mask stands for.

        Also returns how far past `end` the last mask reaches. Secrets that overlap share one mask.
        """
        pieces, position = [], covered
        for start, stop in sorted(self._spans(data)):
            if start >= end:
                break
            if start >= position:
                pieces += [data[position:start], MASK]
            position = max(position, stop)
        pieces.append(data[position:end])
        return b"".join(pieces), max(0, position - end)

    def _spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        for pattern in self._patterns:
            size, start = len(pattern), data.find(pattern)
            while start >= 0:
                yield start, start + size
                # Of the matches that overlap this one, the last covers all that the others do.
                later = data.rfind(pattern, start + 1, start + 2 * size - 1)
                start = later if later >= 0 else data.find(pattern, start + size)


class MaskedStream:
    """Masks one pipe. How its bytes are split into reads makes no difference to the outcome."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._held = b""
        self._covered = 0

    def feed(self, data: bytes) -> bytes:
        if not self._masker:
            return data
        data = self._held + data
        undecided = self._masker.undecided_from(data)
        masked, self._covered = self._masker.cover(data, undecided, self._covered)
        self._held = data[undecided:]
        return masked

    def glimpse(self) -> str:
        """What is held back, if that gives too little away to leave a prompt or a number cut short."""
        if self._covered or not self._masker.may_show(self._held):
            return ""
        return self._masker.text(self._held.decode(errors="ignore"))

    def close(self) -> bytes:
        held, self._held = self._held, b""
        return self._masker.cover(held, len(held), self._covered)[0]


def _forms(value: str) -> Iterator[str]:
    """The value, each of its lines, and what programs commonly make of it when they print it."""
    yield from (value, value.replace("\r\n", "\n"), value.replace("\n", "\r\n"), " ".join(value.split()))
    yield from (line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST_PART)
    yield from (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1])
    yield from (quote(value), quote(value, safe=""), quote_plus(value))
    # As `set -x`, `shlex.quote` and `export -p` write it.
    yield from (
        value.replace("'", "'\\''"),
        value.replace("'", "'\"'\"'"),
        re.sub(r'(["$`\\])', r"\\\1", value),
    )
    if len(data := value.encode()) >= _SHORTEST_PART:
        for skipped in range(3):
            # Inside a longer text, such as "user:password", the value's groups of three begin anywhere.
            groups = data[skipped : len(data) - (len(data) - skipped) % 3]
            if len(groups) >= _SHORTEST_PART:
                yield binascii.b2a_base64(groups, newline=False).decode()
        yield binascii.b2a_base64(data, newline=False).decode()
