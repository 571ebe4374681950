"""A job's outputs that lie in its container's own filesystem, which goes when the job ends."""

import re
from pathlib import Path

from training.supervisor.images import runtimes
from training.supervisor.launch import Image
from training.supervisor.removal import remove_tree

_ABSENT = re.compile("no such|could not (be found|find)", re.IGNORECASE)


def fetch(image: Image, container: str, paths: list[str], scratch: str) -> None:
    """With no time limit, since a checkpoint may be very large."""
    follow_link = ["--follow-link"] if image.runtime == "docker" else []  # Podman always does
    for index, path in enumerate(paths):
        place = _place(scratch, index)
        place.parent.mkdir(parents=True)
        command = runtimes.client(image, "cp", *follow_link, f"{container}:{path}", str(place))
        done = runtimes.call(command, scratch, timeout=None)
        if done.returncode:
            remove_tree(place.parent)  # a part must not pass for the whole
            if not _ABSENT.search(error := runtimes.last_error(done.stderr.decode(errors="replace"))):
                place.parent.write_text(error)


def fetched(scratch: str, index: int) -> Path | None:
    """The copy of that output. None if the job made none. Raises OSError if the runtime failed."""
    place = _place(scratch, index)
    if place.parent.is_file():
        raise OSError(place.parent.read_text())
    # On this side, a link would lead to the node's files.
    return place if not place.is_symlink() and (place.is_dir() or place.is_file()) else None


def _place(scratch: str, index: int) -> Path:
    return Path(scratch, "fetched", str(index), "output")
