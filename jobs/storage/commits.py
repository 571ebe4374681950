"""The commit that a workspace has checked out. Not asked of git, which obeys the repository's config."""

import re

from jobs.storage.volumes import Volume

_COMMIT = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_MAX_BYTES = 4 << 20
_MAX_FOLDERS = 50


def checked_out(volume: Volume) -> str | None:
    """Of the repository at the top, or else of the only one directly below it."""
    if commit := _head(volume, ".git"):
        return commit
    try:
        folders = [entry.path for entry in volume.entries() if entry.kind == "folder"]
    except OSError:
        return None
    found = [commit for folder in folders[:_MAX_FOLDERS] if (commit := _head(volume, f"{folder}/.git"))]
    return found[0] if len(found) == 1 else None


def _head(volume: Volume, repository: str) -> str | None:
    def read(name: str) -> str:
        try:
            with volume.open(f"{repository}/{name}") as file:
                return file.read(_MAX_BYTES).decode(errors="replace").strip()
        except OSError:
            return ""

    head = read("HEAD")
    if head.startswith("ref: "):
        ref = head.removeprefix("ref: ")
        packed = re.search(rf"^({_COMMIT}) {re.escape(ref)}\r?$", read("packed-refs"), re.MULTILINE)
        head = read(ref) or (packed[1] if packed else "")
    return head if re.fullmatch(_COMMIT, head) else None
