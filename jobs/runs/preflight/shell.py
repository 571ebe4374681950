"""Split a shell line into its simple commands, as far as that can be done without running any of it."""

import re
from dataclasses import dataclass, field

# Stands for what only the shell can fill in. No spec holds this character.
UNKNOWN = "\0"
_MAX_CHARACTERS = 100_000
_PIECE = re.compile(
    r"""(?P<space>[ \t\r]+)
    | (?P<joined>\\\n)
    | (?P<redirect>(?:&>>?|>>|>[&|]?|<&|<(?!<))(?!\())
    | (?P<end>&&|\|\||\|&|[;|&\n])
    | '(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\`]|\\.)*+)"
    | \\(?P<escaped>.)
    | (?P<variable>\$\{[^{}]*\}|\$\w+|\$\([^()'"]*\)|\$[@*?$!\#])
    | (?P<bare>[^\s'"\\$`;|&<>()]+)""",
    re.VERBOSE | re.DOTALL,
)
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}")
# After these it is no longer certain what runs.
_BRANCHES = frozenset(
    ("if", "for", "while", "until", "case", "function", "{", "[", "[[", "test", "!", "exit")
)


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    redirects: list[tuple[str, str]] = field(default_factory=list)
    ending: str = ""


def split(line: str) -> tuple[list[Command], bool]:
    """The commands before the first that is not simple, and whether those are all."""
    commands: list[Command] = []
    command, at = Command(), 0
    word: str | None = None
    redirect = ""
    line = line[:_MAX_CHARACTERS] + ("\n" if len(line) <= _MAX_CHARACTERS else "(")
    while at < len(line):
        if word is None and line[at] == "#" and (at := line.find("\n", at)) < 0:
            return commands, False
        if not (piece := _PIECE.match(line, at)):
            return commands, False
        at, kind = piece.end(), piece.lastgroup or ""
        if kind not in ("space", "redirect", "end"):
            word = word if kind == "joined" else (word or "") + _text(kind, piece[kind])
            continue
        if word is not None and redirect:
            command.redirects.append((redirect, word))
            redirect = ""
        elif word is not None and not (kind == "redirect" and word.isdigit()):
            command.words.append(word)
        word = None
        if kind == "redirect":
            redirect = piece[kind]
        elif kind == "end" and (command.words or command.redirects):
            if command.words and command.words[0] in _BRANCHES:
                return commands, False
            command.ending = piece[kind]
            commands.append(command)
            command = Command()
    return commands, not (command.words or word)


def _text(kind: str, text: str) -> str:
    if kind == "variable":
        return "~" if _HOME.fullmatch(text) else UNKNOWN
    if kind == "double":
        return re.sub(r"(?s)[$\\].*", UNKNOWN, _HOME.sub("~", text))
    return text
