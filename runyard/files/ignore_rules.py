"""The rules of a .gitignore, for one entry at a time.

pathspec lets a rule match all below a folder, so that `!data/` would bring back an ignored data/a.log.
"""

import fnmatch
import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runyard.unicode import decode

# None stands for any number of names.
_Part = re.Pattern[str] | None


@dataclass(frozen=True)
class Rule:
    base: Path
    parts: tuple[_Part, ...]
    ignores: bool
    only_folders: bool


def read(file: Path, base: Path) -> list[Rule]:
    lines = re.split(r"\r?\n", decode(file.read_bytes(), errors="replace"))
    lines = [re.sub(r"(?<!\\) +$", "", line) for line in lines if not line.startswith("#")]
    return [_rule(line, base) for line in lines if line.strip("!/")]


def is_ignored(path: Path, is_folder: bool, rules: Sequence[Rule]) -> bool:
    """The last rule that matches decides. The folders above are taken not to be ignored."""
    for rule in reversed(rules):
        if (is_folder or not rule.only_folders) and _matches(rule.parts, path.parts[len(rule.base.parts) :]):
            return rule.ignores
    return False


def _rule(line: str, base: Path) -> Rule:
    pattern = line.removeprefix("!").removesuffix("/")
    names = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
    if names[-1] == "**":
        names.append("*")
    return Rule(base, tuple(map(_part, names)), not line.startswith("!"), line.endswith("/"))


def _part(name: str) -> _Part:
    if name == "**":
        return None
    # fnmatch knows neither backslashes nor [^...].
    name = re.sub(r"\\(.)|\[\^", lambda found: glob.escape(found[1]) if found[1] else "[!", name)
    return re.compile(fnmatch.translate(name))


def _matches(parts: Sequence[_Part], names: Sequence[str]) -> bool:
    """From the end, where most rules fail at once."""
    if not parts:
        return not names
    if parts[-1] is None:
        return any(_matches(parts[:-1], names[:end]) for end in range(len(names) + 1))
    return bool(names and parts[-1].match(names[-1])) and _matches(parts[:-1], names[:-1])
