"""Split one shell command into words, without running or expanding any of it."""

import re
from dataclasses import dataclass, field

from runyard.errors import SpecError

# What a shell would have filled in, or the reader of a tutorial.
BLANK = re.compile(r"\$[\w{(@*]|<[^<>\n]+>|`|\{\{")
PLACEHOLDER = re.compile(r"<[A-Za-z](?:[\w .|/-]{0,80}\w)?>|\{\{[^{}\n]{1,80}\}\}")
# What editors and web pages make of a flag's - or --.
LONG_DASH = "-?[–—−‑]{1,2}-?"
DASH = "[-–—−‑]"

_LONG_DASH_FLAG = re.compile(rf"{LONG_DASH}([A-Za-z]+)[\w-]*")
_VARIABLE = re.compile(r"\$(?:[A-Za-z_]\w*|[0-9@*#?])|`[^`\n]+`")
_CLOSERS = {'"': '"', "'": "'", "“": '”“"', "”": '”"', "„": "“”", "‘": "’'", "’": "’'"}
_CURLY_REST = re.compile(r"[^“”\n]*”")
_SINGLE = "'‘’"
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
# A continuation as sh, cmd and PowerShell write it, or what is left of one once lines were joined.
_GAP = re.compile(rf"[ \t]+|`#[^`\n]*`|(?:\\(?:[ \t]+#.*)?|[\^`])\n(?: *> (?= *{DASH}))?|\\(?= +{DASH})|\\\Z")
_NO_WORDS = re.compile(r"(?:[ \t]*(?:#.*)?\n)*")
_FLAG = re.compile(rf"[ \t]*(?:(?:--?|{LONG_DASH})[A-Za-z]|--\s)")
_REDIRECTION = re.compile(r"(?:[0-9]|&)?(?:>>?|<{1,3})&?[ \t]*[^\s;|&)]*")
_REST = re.compile(r"(?:\\\n|.)*")


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    blanks: list[str] = field(default_factory=list)
    """Variables, substitutions and placeholders, which the words hold as they were written."""
    unread: list[str] = field(default_factory=list)
    """Redirections, and whatever follows on the command's line."""
    long_dashes: list[str] = field(default_factory=list)
    """Flags that began with one, as they were written."""
    has_curly_quotes: bool = False
    has_joined_lines: bool = False
    end: int = 0


def read_command(text: str, start: int, *, is_array: bool = False) -> Command:
    """In an array, `CMD=(...)`, only the parenthesis ends the words."""
    return _Reader(text, start).command(is_array)


def read_quoted(text: str, start: int) -> Command:
    """The command in the string that opens at `start`, as in `CMD="..."` or `os.system("...")`."""
    outer = _Reader(text, start)
    command = read_command(outer.quoted(), 0)
    command.end = outer.at
    return command


class _Reader:
    def __init__(self, text: str, start: int) -> None:
        self.text, self.at, self.found = text, start, Command()

    def command(self, is_array: bool) -> Command:
        while self.at < len(self.text):
            char = self.text[self.at]
            if self._take(_GAP):
                continue
            if char in "#\n":
                if not self._goes_on(is_array):
                    break
            elif not PLACEHOLDER.match(self.text, self.at) and (redirection := self._take(_REDIRECTION)):
                self.found.unread.append(redirection)
            elif char in ";|&)" or self.text.startswith("```", self.at):
                if rest := self._take(_REST).strip(" \t;)`"):
                    self.found.unread.append(rest)
                break
            else:
                self.found.words.append(self._word())
        self.found.end = self.at
        return self.found

    def _goes_on(self, is_array: bool) -> bool:
        """No command starts with a flag, so such a line has lost its backslash or follows a comment."""
        start = self.at
        if self._take(_NO_WORDS) and (is_array or _FLAG.match(self.text, self.at)):
            self.found.has_joined_lines |= not is_array and self.text[start] == "\n"
            return True
        self.at = start
        return False

    def _word(self) -> str:
        start = self.at
        parts = [self._mended_dashes()]
        while self.at < len(self.text):
            char = self.text[self.at]
            is_apostrophe = char == "’" and self.text[self.at - 1].isalnum()
            if blank := self._blank():
                parts.append(blank)
            elif self.at > start and (char in " \t\n;|&<>)" or self.text.startswith("```", self.at)):
                break
            elif self.text.startswith("$'", self.at):
                self.at += 1
                parts.append(self.quoted(has_escapes=True))
            elif char in _CLOSERS and not is_apostrophe:
                parts.append(self.quoted())
            elif char == "\\":
                parts.append(self.text[self.at + 1 : self.at + 2].strip("\n"))
                self.at += 2
            else:
                parts.append(char)
                self.at += 1
        return "--" if self.text[start : self.at] in ("–", "—") else "".join(parts)

    def _mended_dashes(self) -> str:
        """Only at the start of a word and outside quotes: anywhere else a long dash is the user's text."""
        if not (flag := _LONG_DASH_FLAG.match(self.text, self.at)):
            return ""
        self.found.long_dashes.append(flag[0])
        self.at = flag.start(1)
        return "-" if len(flag[1]) == 1 or flag[1] == "in" else "--"

    def quoted(self, *, has_escapes: bool = False) -> str:
        start, opener = self.at, self.text[self.at]
        parts: list[str] = []
        is_curly = not opener.isascii()
        self.found.has_curly_quotes |= is_curly
        self.at += 1
        # Where the pair is whole, straight quotes inside it are the command's own.
        closers = "”" if opener == "“" and _CURLY_REST.match(self.text, self.at) else _CLOSERS[opener]
        while self.at < len(self.text):
            char, following = self.text[self.at], self.text[self.at + 1 : self.at + 2]
            if char in closers and not (char == "’" and following.isalpha()):
                self.at += 1
                return "".join(parts)
            if char == "\\" and has_escapes:
                parts.append(_ESCAPES.get(following, char + following))
                self.at += 2
            elif char == "\\" and opener not in _SINGLE and following in '$`"\\\n“”':
                parts.append(following.strip("\n"))
                self.at += 2
            elif blank := self._blank(is_literal=opener in _SINGLE):
                parts.append(blank)
            else:
                parts.append(char)
                self.at += 1
            if is_curly:  # whatever curled the outer quotes did so to the inner ones
                parts[-1] = straightened(parts[-1])
        raise self._unclosed(opener, start)

    def _blank(self, *, is_literal: bool = False) -> str:
        if self.text[self.at] not in "$`<{":
            return ""
        blank = self._take(PLACEHOLDER)
        if not blank and not is_literal:
            blank = self._take(_VARIABLE) or self._bracketed()
        if blank:
            self.found.blanks.append(blank)
        return blank

    def _bracketed(self) -> str:
        start, opener = self.at, self.text[self.at : self.at + 2]
        if opener not in ("$(", "${"):
            return ""
        steps, depth = {opener[1]: 1, ")" if opener == "$(" else "}": -1}, 0
        for index in range(start + 1, len(self.text)):
            depth += steps.get(self.text[index], 0)
            if not depth:
                self.at = index + 1
                return self.text[start : self.at]
        raise self._unclosed(opener, start)

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.at)
        self.at = match.end() if match else self.at
        return match[0] if match else ""

    def _unclosed(self, opener: str, start: int) -> SpecError:
        line = self.text.count("\n", 0, start) + 1
        return SpecError({"text": f"The {opener} on line {line} is never closed. Paste the whole command."})


def straightened(text: str) -> str:
    return text.translate(str.maketrans("“”„‘’", '"""\'\''))
