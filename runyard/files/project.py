"""Which files of a folder are its code: what git would track, also where there is no git."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from runyard.files import ignore_rules
from runyard.files.ignore_rules import Rule, is_ignored


def paths_in(folder: Path) -> Iterator[Path]:
    """Files and links. Git is asked first: only it knows the tracked files that an ignore rule matches."""
    listing = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    # A submodule that is not checked out lists only itself.
    if not (names := set((listing or "").split("\0")) - {"", "./"}):
        yield from _walk(folder, _rules_above(folder))
    for path in (folder / name for name in names):
        if path.parent.resolve() != path.parent:
            continue  # a link has taken the place of a tracked folder
        if path.is_symlink() or path.is_file():
            yield path
        elif (path / ".git").exists():
            yield from paths_in(path)


def base_commit(folder: Path) -> tuple[str | None, bool | None]:
    """The commit that is checked out, and whether the folder differs from it. None where that is unknown."""
    if not _git(folder, "ls-files") or not (commit := _git(folder, "rev-parse", "-q", "--verify", "HEAD")):
        return None, None
    changes = _git(folder, "status", "--porcelain", "--untracked-files=normal", ".")
    return commit.strip(), None if changes is None else bool(changes)


def _git(folder: Path, *arguments: str) -> str | None:
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    # Inside a git hook, these would name the hook's repository for every folder.
    env = {
        name: value
        for name, value in os.environ.items()
        if not re.fullmatch("GIT_(DIR|INDEX_FILE|WORK_TREE)", name)
    }
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)


def _walk(folder: Path, above: list[Rule]) -> Iterator[Path]:
    rules = [*above, *_rules_in(folder)]
    for path in folder.iterdir():
        is_folder = not path.is_symlink() and path.is_dir()
        if path.name == ".git" or is_ignored(path, is_folder, rules):
            continue
        if is_folder:
            yield from _walk(path, [] if (path / ".git").exists() else rules)
        elif path.is_symlink() or path.is_file():
            yield path


def _rules_above(folder: Path) -> list[Rule]:
    """Those of the repository around the folder, unless they ignore the very folder that was asked for."""
    chain = [folder, *folder.parents]
    top = next((index for index, each in enumerate(chain) if os.path.exists(each / ".git")), 0)
    rules = [rule for parent in reversed(chain[1 : top + 1]) for rule in _rules_in(parent)]
    ignored = any(is_ignored(each, True, rules) for each in chain[:top])
    return [] if ignored else rules


def _rules_in(folder: Path) -> list[Rule]:
    files = (folder / ".git/info/exclude", folder / ".gitignore")
    return [rule for file in files if os.path.isfile(file) for rule in ignore_rules.read(file, folder)]
