"""An uploaded folder: a gzipped tar of files, folders and symbolic links."""

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from training.supervisor.launch import SetupError

if TYPE_CHECKING:
    from tarfile import TarFile, TarInfo

MAX_ENTRIES = 100_000
_BLOCK_BYTES = 1 << 20


def entries(archive: "TarFile") -> Iterator[tuple[str, "TarInfo"]]:
    """Each with its path. Raises ValueError for one that could lead out of the folder or replace another."""
    is_folder = {"": True}
    for count, entry in enumerate(archive, 1):
        names = [name for name in entry.name.split("/") if name not in ("", ".")]
        if count > MAX_ENTRIES:
            raise ValueError(f"it holds more than {MAX_ENTRIES:,} files")
        if entry.name.startswith("/") or ".." in names or "\0" in entry.name + entry.linkname:
            raise ValueError(f"{entry.name!r} lies outside the folder")
        if not (entry.isfile() or entry.isdir() or entry.issym()) or entry.size < 0:
            raise ValueError(f"{entry.name!r} is no file, folder or symbolic link")
        if len(entry.name) > 4096:
            raise ValueError(f"{entry.name[:50]!r} has too long a path")
        path = "/".join(names)
        parents = ("/".join(names[:end]) for end in range(len(names)))
        if not all(is_folder.setdefault(parent, True) for parent in parents):
            raise ValueError(f"{entry.name!r} lies under a link or a file")
        if path in is_folder and not (is_folder[path] and entry.isdir()):
            raise ValueError(f"{entry.name!r} is in it twice")
        is_folder[path] = entry.isdir()
        yield path, entry


def unpack(source: str, folder: str, between_blocks: Callable[[], None]) -> None:
    # Most launches have no use for these.
    import tarfile
    import zlib

    links = {}
    try:
        with tarfile.open(source, "r:gz", encoding="utf-8") as archive:
            for path, entry in entries(archive):
                target = f"{folder}/{path}"
                os.makedirs(target if entry.isdir() else os.path.dirname(target), exist_ok=True)
                if entry.issym():
                    links[target] = entry.linkname
                elif content := archive.extractfile(entry):
                    with open(target, "xb") as file:
                        os.fchmod(file.fileno(), 0o755 if entry.mode & 0o100 else 0o644)
                        while block := content.read(_BLOCK_BYTES):
                            file.write(block)
                            between_blocks()
    except (tarfile.TarError, zlib.error, EOFError, ValueError) as error:
        raise SetupError(f"The uploaded folder is damaged: {error}. Delete it and send it again.") from None
    # Last, so that nothing is written through one, even where the filesystem takes two names for the same.
    for target, destination in links.items():
        os.symlink(destination, target)
