"""How rclone is run, and how to read what it leaves on disk."""

import hashlib
import json
import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from runyard.errors import RunyardError

REMOTE = "runyard"
_LOG_PREFIX = re.compile(r"^[\d/]+ [\d:]+ (\w+ *: )?")


@dataclass(frozen=True)
class Remote:
    name: str
    url: str
    created_at: str
    writable: bool
    authorization: str = field(repr=False)

    @property
    def key(self) -> str:
        """Unsent files are kept under it, so that they never reach another workspace."""
        return hashlib.sha256(f"{self.url} {self.created_at} {self.writable}".encode()).hexdigest()[:16]

    def config(self) -> str:
        # With any other vendor rclone ignores file times, and would miss a change that keeps the size.
        return f"[{REMOTE}]\ntype = webdav\nvendor = owncloud\npacer_min_sleep = 1ms\nurl = {self.url}\n"

    def environment(self) -> dict[str, str]:
        """Without the user's own rclone settings, which are meant for other remotes."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RCLONE_")}
        # As an option of the remote, the token would become part of the cache's name.
        return inherited | {"RCLONE_HEADER": f"Authorization: {self.authorization}"}


def program() -> str:
    if found := shutil.which("rclone"):
        return found
    raise RunyardError(
        "Mounting needs rclone, which is not installed. Install it (Debian, Ubuntu: `apt install rclone "
        "fuse3`), or copy the files with `runyard workspace download`."
    )


def mount_command(remote: Remote, folder: Path, config: Path, cache: Path) -> list[str]:
    return [
        program(),
        "mount",
        f"{REMOTE}:",
        str(folder),
        f"--config={config}",
        f"--cache-dir={cache}",
        f"--devname=runyard:{remote.name}",
        "--dir-cache-time=2s",
        "--poll-interval=0",
        # Without a cache, files can only be written from start to end, and a failed upload is not repeated.
        "--vfs-cache-mode=writes" if remote.writable else "--read-only",
        "--vfs-write-back=1s",
        "--vfs-cache-max-age=10s",
        "--vfs-cache-poll-interval=10s",
    ]


def unsent_files(cache: Path) -> list[str]:
    """rclone notes, beside each file in its cache, whether the server has yet to get it."""
    unsent = []
    notes = cache / "vfsMeta" / REMOTE
    for folder, _, names in os.walk(notes):
        for note in (Path(folder, name) for name in names):
            try:
                is_unsent = json.loads(note.read_bytes())["Dirty"]
            except FileNotFoundError:
                continue
            except ValueError:  # caught while it is being rewritten
                is_unsent = True
            if is_unsent:
                unsent.append(str(note.relative_to(notes)))
    return sorted(unsent)


def cached_files(cache: Path) -> Path:
    return cache / "vfs" / REMOTE


def logged(log: Path, start: int = 0) -> list[str]:
    with log.open("rb") as file:
        file.seek(start)
        lines = file.read().decode(errors="replace").splitlines()
    return [_LOG_PREFIX.sub("", line) for line in lines if line.strip()]


def failed_upload(lines: list[str]) -> str | None:
    """The file and the cause, for the latest upload that the server refused or did not answer."""
    for line in reversed(lines):
        if match := re.fullmatch(r"(.*): vfs cache: failed to upload .*? to remote: (.*)", line):
            detail = re.search(r'\{"\w+": ?\[?("(?:[^"\\]|\\.)*")', match[2])
            return f"{match[1]}: {json.loads(detail[1]) if detail else match[2]}"
    return None
