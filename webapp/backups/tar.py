"""GNU tar keeps hard links, holes and attributes, and a job's symlink cannot lead it out of the home."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from runyard.errors import RunyardError

_ATTRIBUTES = ["--xattrs", "--xattrs-include=user.*", "--numeric-owner"]
# Running jobs change and remove files under it, which it would report.
_QUIET = ["file-changed", "file-removed", "file-ignored", "file-shrank"]
_SOME_FILES_CHANGED = 1


def pack(folder: Path, names: Iterable[str], left_out: Iterable[str], archive: Path) -> list[str]:
    """Returns a line for each file that could not be read. A name that is a link is followed."""
    # Operators move a large folder to another disk, and leave a link.
    members = [f"./{name}/." if (folder / name).is_dir() else f"./{name}" for name in names]
    lines = _tar(
        *("--create", "--file", str(archive), "--format=posix", "--sparse", "--ignore-failed-read"),
        *(f"--warning=no-{kind}" for kind in _QUIET),
        *("--anchored", "--no-wildcards-match-slash", *(f"--exclude=./{pattern}" for pattern in left_out)),
        *("--directory", str(folder), *members),
    )
    return [line.removeprefix("tar: ") for line in lines if "No such file or directory" not in line]


def unpack(archive: Path, folder: Path) -> None:
    _tar("--extract", "--file", str(archive), "--same-permissions", "--directory", str(folder))


def _tar(*arguments: str) -> list[str]:
    if not (program := shutil.which("gtar") or shutil.which("tar")):
        raise RunyardError("GNU tar is missing. Install it.")
    done = subprocess.run(
        [program, "--force-local", *_ATTRIBUTES, *arguments],
        env={"LC_ALL": "C", "PATH": os.defpath},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    lines = done.stderr.decode(errors="replace").splitlines()
    if done.returncode not in (0, _SOME_FILES_CHANGED):
        raise RunyardError("\n".join(lines[-5:]) or f"tar ended with the code {done.returncode}.")
    return lines
