"""GNU tar keeps links, holes and modes, and a job's symlink cannot lead it out of the home."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from runyard.errors import DiskFull, RunyardError

# Running jobs change and remove files under it, which it would report.
_QUIET = ["file-changed", "file-removed", "file-ignored"]
_SOME_FILES_CHANGED = 1
_LOOK_SECONDS = 0.05
_ALL_BUT_FULL_BYTES = 1 << 20


def pack(
    source: Path, archive: Path, *, left_out: Iterable[str] = (), changing: bool = False, reserve: int = 0
) -> list[str]:
    """Returns a line for each file that is not in it whole. A `source` that is a link is followed.

    A new file may get the inode of one that has been packed and removed, and tar would take it for a hard
    link to that. So it gets one name, with which it minds only files that have several links, and
    where files are `changing`, not even those.
    """
    lines = _tar(
        archive.parent,
        reserve,
        *("--create", "--file", str(archive), "--format=posix", "--sparse", "--ignore-failed-read"),
        *(["--hard-dereference"] if changing else []),
        *(f"--warning=no-{kind}" for kind in _QUIET),
        *("--anchored", "--no-wildcards-match-slash"),
        *(f"--exclude=./{source.name}/./{pattern}" for pattern in left_out),
        *("--directory", str(source.parent), f"./{source.name}/." if source.is_dir() else f"./{source.name}"),
    )
    return [line.replace("/./", "/", 1) for line in lines if "No such file or directory" not in line]


def unpack(archive: Path, folder: Path) -> None:
    # Without extended attributes: ours are only a cache, and tar cannot set one on a read-only file.
    _tar(folder, 0, "--extract", "--file", str(archive), "--same-permissions", "--directory", str(folder))


def _tar(destination: Path, reserve: int, *arguments: str) -> list[str]:
    if not (program := shutil.which("gtar") or shutil.which("tar")):
        raise RunyardError("GNU tar is missing. Install it.")
    full = DiskFull(f"The disk of {destination} has too little room.")
    with subprocess.Popen(
        [program, "--force-local", "--numeric-owner", *arguments],
        env={"LC_ALL": "C", "PATH": os.defpath},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as tar:
        while True:
            try:
                said = tar.communicate(timeout=_LOOK_SECONDS)[1]
                break
            except subprocess.TimeoutExpired:
                if shutil.disk_usage(destination).free < reserve:
                    tar.kill()
                    raise full from None
    lines = [line.partition("tar: ")[2] or line for line in said.decode(errors="replace").splitlines()]
    has_failed = tar.returncode not in (0, _SOME_FILES_CHANGED)
    if shutil.disk_usage(destination).free < max(reserve, _ALL_BUT_FULL_BYTES if has_failed else 0):
        raise full
    if has_failed:
        raise RunyardError("\n".join(["tar failed:", *lines[-5:]]))
    return lines
