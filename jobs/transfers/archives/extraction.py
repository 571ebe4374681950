"""Write an archive's members into a volume. No link is ever made: each becomes the files it leads to."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO

from django.conf import settings

from jobs.storage import listings
from jobs.storage.space import require_room
from jobs.storage.volumes import Volume, quoted
from jobs.transfers.archives import formats, names
from jobs.transfers.archives.formats import Member
from jobs.transfers.errors import BadArchive
from jobs.transfers.progress import Progress
from runyard.errors import SpecError
from runyard.units import format_bytes

MAX_LINK_HOPS = 40
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


def extract(file: BinaryIO, name: str, volume: Volume, progress: Progress, encoding: str = "") -> None:
    size = os.fstat(file.fileno()).st_size
    progress.begin("unpacking", size)
    extraction, decoder = _Extraction(file, volume, progress), names.Decoder(encoding)
    try:
        for member in _members(file, decoder):
            extraction.add(member)
        extraction.replace_links()
        if not progress.files:
            raise BadArchive("It holds no files.")
    except BadArchive as error:
        raise BadArchive(f"Cannot unpack {quoted(name)}. {error}") from None
    except SpecError as error:
        raise BadArchive(f"Cannot unpack {quoted(name)}. {error.errors['path'][0]}") from None
    progress.add(size - progress.bytes)
    progress.save(note=decoder.note)


class _Extraction:
    def __init__(self, file: BinaryIO, volume: Volume, progress: Progress) -> None:
        self._file, self._volume, self._progress = file, volume, progress
        self._members = self._size = 0
        self._links: dict[str, str] = {}  # each target is relative to the link's folder
        self._links_in: dict[str, set[str]] = defaultdict(set)

    def add(self, member: Member) -> None:
        self._count_member()
        path = names.inside_path(member.name)
        if member.kind == "special":
            raise BadArchive(f"The member {quoted(member.name)} is a device, pipe or other special file.")
        if path in self._links or (member.kind != "folder" and os.path.lexists(self._volume.root / path)):
            raise BadArchive(f"It has two members named {quoted(path or member.name)}.")
        if member.kind == "file":
            self._write(path, member)
        elif member.kind != "folder":
            self._note_link(path, member)
        elif path and not _is_litter(path):
            require_room(self._volume.root, 0)
            self._volume.make_folder(path)

    def replace_links(self) -> None:
        """Last, since a link may come before what it leads to."""
        for path in self._links:
            parts = path.split("/")
            through_link = any("/".join(parts[:depth]) in self._links for depth in range(1, len(parts)))
            if through_link or os.path.lexists(self._volume.root / path):
                raise BadArchive(f"{quoted(path)} is a link that shares its name or path with other members.")
            self._resolve(path)
        for path in self._links:
            self._copy(self._resolve(path), path, ())

    def _write(self, path: str, member: Member) -> None:
        self._check_size(member.size)  # early, for an archive that is honest about it
        require_room(self._volume.root, member.size)
        chunks = self._counted(member)
        first = next(chunks, b"")
        if _is_litter(path) or (path.rpartition("/")[2].startswith("._") and first.startswith(_APPLE_DOUBLE)):
            for _ in chunks:
                pass
            return
        with self._volume.creating(path, member.executable) as file:
            for chunk in chain([first], chunks):
                require_room(self._volume.root, len(chunk))
                file.write(chunk)
        self._progress.add(files=1)

    def _counted(self, member: Member) -> Iterator[bytes]:
        before = self._size
        with _reading():
            for chunk in member.chunks():
                self._check_size(len(chunk))
                self._size += len(chunk)
                self._progress.add(max(self._file.tell() - self._progress.bytes, 0))
                yield chunk
            if self._size - before != member.size:
                raise EOFError(f"{member.name} is not of its stated size")

    def _note_link(self, path: str, member: Member) -> None:
        if member.target.startswith("/"):
            raise BadArchive(f"The link {quoted(path)} leads outside the archive's folder.")
        folder, _, name = path.rpartition("/")
        to_top = "../" * path.count("/") if member.kind == "hardlink" else ""
        if not _is_litter(path):
            self._links[path] = to_top + member.target
            self._links_in[folder].add(name)

    def _resolve(self, path: str) -> str:
        """Where a path leads, through the archive's links."""
        reached: list[str] = []
        ahead, hops = path.split("/")[::-1], 0
        while ahead:
            name = ahead.pop()
            if name == ".." and not reached:
                raise BadArchive(f"The link {quoted(path)} leads outside the archive's folder.")
            if name == "..":
                reached.pop()
            elif (target := self._links.get("/".join([*reached, name]))) is not None:
                if (hops := hops + 1) > MAX_LINK_HOPS:
                    raise BadArchive(f"The link {quoted(path)} leads round in a circle.")
                ahead.extend(target.split("/")[::-1])
            elif name not in ("", "."):
                reached.append(name)
        return "/".join(reached)

    def _copy(self, real: str, path: str, folders_above: tuple[str, ...]) -> None:
        self._count_member()
        source = self._volume.root / real
        if os.path.isfile(source):
            self._check_size(size := source.stat().st_size)
            self._size += size
            self._volume.link(path, self._volume, real)
            self._progress.add(files=1)
        elif not os.path.isdir(source) and real not in self._links_in:
            raise BadArchive(f"The link {quoted(path)} leads to {quoted(real)}, which is not in the archive.")
        elif not real or path.startswith(f"{real}/") or real in folders_above:
            raise BadArchive(f"The link {quoted(path)} leads round in a circle.")
        else:
            self._volume.make_folder(path)
            present = os.listdir(source) if source.exists() else []
            for name in sorted({*present, *self._links_in.get(real, ())}):
                self._copy(self._resolve(f"{real}/{name}"), f"{path}/{name}", (*folders_above, real))

    def _count_member(self) -> None:
        self._progress.check()
        self._members += 1
        if self._members > listings.MAX_FILES:
            raise BadArchive(f"It has more than {listings.MAX_FILES:,} members.")

    def _check_size(self, more: int) -> None:
        if self._size + more > settings.RUNYARD_ARCHIVE_LIMIT:
            limit = format_bytes(settings.RUNYARD_ARCHIVE_LIMIT)
            raise BadArchive(f"It expands past the limit of {limit}, which RUNYARD_ARCHIVE_LIMIT sets.")


def _members(file: BinaryIO, decoder: names.Decoder) -> Iterator[Member]:
    with _reading():
        yield from formats.members(file, decoder)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except formats.DAMAGE as error:
        raise BadArchive(f"It is cut short or damaged: {str(error)[:200].rstrip('.')}.") from None


def _is_litter(path: str) -> bool:
    """What macOS adds for its Finder."""
    parts = path.split("/")
    return "__MACOSX" in parts or parts[-1] == ".DS_Store"
