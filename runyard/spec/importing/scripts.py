"""Find the command that launches a job in a script, a terminal's history or a page of a manual."""

import re
from collections.abc import Callable

from runyard.spec.importing import flexai, ngc, perian, shell
from runyard.spec.importing.draft import Draft, listed, quoted
from runyard.spec.importing.shell import DASH, LONG_DASH

_GAP = r"(?:[ \t]|\\\n){1,200}"
_NGC_OPTIONS = rf"(?:{_GAP}(?:--|{LONG_DASH})\w[\w-]{{0,29}}(?:(?:=|{_GAP})(?!{DASH})\S{{1,100}})?){{0,6}}"
_LAUNCH = re.compile(
    rf"(?<![\w-])(?:(?P<ngc>ngc)(?:\.exe)?{_NGC_OPTIONS}{_GAP}(?:batch|base-command{_GAP}job){_GAP}run"
    rf"|(?P<flexai>flexai){_GAP}training{_GAP}run|(?P<perian>perian){_GAP}job{_GAP}create)(?![\w-])"
    # A sentence that only names the command has no flags after it.
    rf"(?![ \t]+{DASH}{{1,2}}(?:h|help)\b)(?=[^\n`]{{0,300}}?(?:\s{DASH}|[\\^`]\n))"
)
_PLATFORMS: dict[str | None, Callable[[list[str], Draft], None]] = {
    "ngc": ngc.from_words,
    "flexai": flexai.from_words,
    "perian": perian.from_words,
}
_PROMPT = re.compile(r"\s*(?:(?:\(\S+\) )?(?:\S*[$%>❯]|PS .*>|\S+@.*[$#%]) +|!)?(?:\S*/)?")
_SAYS_NOTHING = re.compile(r"\s*(?:#.*|```\w*|~~~\w*|set -[a-z ]+|\)|\w+=\(|)\s*")


def from_text(text: str, draft: Draft) -> bool:
    """Whether the text holds such a command."""
    launches = list(_LAUNCH.finditer(text))
    if not launches:
        return False
    launch = min(launches, key=lambda each: _doubt(_before(text, each)))
    before = _before(text, launch)
    command = _read(text, launch.start(), before)
    _PLATFORMS[launch.lastgroup](command.words[1:], draft)

    if command.blanks:
        draft.warn(f"Nothing is expanded, so fill in {listed(map(quoted, command.blanks))}.")
    if command.has_curly_quotes:
        draft.warn("Curly quotes were read as straight ones.")
    if command.long_dashes:
        draft.warn(f"Long dashes were read as those of flags, in {listed(map(quoted, command.long_dashes))}.")
    if command.has_joined_lines:
        draft.warn("A line that starts with a flag was read as part of the command, with no \\ before it.")
    if unread := [before.strip()] * (not _PROMPT.fullmatch(before.strip("`"))) + command.unread:
        draft.warn(f"Left out what stands around the command: {listed(map(quoted, unread))}.")
    first, last = (text.count("\n", 0, offset) + 1 for offset in (launch.start(), command.end))
    for other in [each for each in launches if not launch.start() <= each.start() < command.end][:20]:
        line = text.count("\n", 0, other.start()) + 1
        draft.warn(f"Line {line} has another job, which was left out. Import it by itself.")
    lines = text.split("\n")
    if not all(map(_SAYS_NOTHING.fullmatch, map(str.strip, lines[: first - 1] + lines[last:]))):
        draft.warn(f"Only the command that starts on line {first} was read, and none of the other lines.")
    return True


def _before(text: str, launch: re.Match[str]) -> str:
    return text[max(0, launch.start() - 200) : launch.start()].rpartition("\n")[2]


def _doubt(before: str) -> int:
    """A command that would run counts before one in a sentence, and that before one in a comment."""
    if before.lstrip().startswith("#"):
        return 2
    is_command = _PROMPT.fullmatch(before) or re.search(r"(?:[;&|(]|\b(?:do|then|time)|=\S*) *$", before)
    return 0 if is_command else 1


def _read(text: str, start: int, before: str) -> shell.Command:
    if before.lstrip().startswith("#"):  # blanked in place, so that offsets and line numbers hold
        text = text[:start] + re.sub(r"(?<=\\\n)([ \t]*)#", r"\1 ", text[start:])
    if before.endswith(('"', "'")):
        return shell.read_quoted(text, start - 1)
    if before.endswith("`") and (end := text.find("`", start)) > 0:
        text = text[:end]
    return shell.read_command(text, start, is_array=text[:start].rstrip().endswith("=("))
