"""Take files into a volume: find out which are needed, then store each whole and checked, or not at all."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from jobs.accounts.models import User
from jobs.storage.checksums import checksum_of, note_checksum
from jobs.storage.partials import Partial
from jobs.storage.space import require_room
from jobs.storage.volumes import Readable, Volume, check_path, explained
from runyard.errors import Conflict, DiskFull, SpecError
from runyard.files import bundles
from runyard.files.checksums import BLOCK_BYTES, DEFAULT, Checksum
from runyard.files.local import is_executable

# Blocks between looks at the free space, which jobs and other uploads use too.
_ROOM_CHECK_BLOCKS = 64


@dataclass(frozen=True)
class Offer:
    path: str
    size: int
    checksum: str
    executable: bool | None = None  # a browser cannot tell


def plan(
    user: User, volume: Volume, offers: Sequence[Offer], earlier: Sequence[Volume] = ()
) -> dict[str, int]:
    """The paths to send, each with the offset to start at. What an `earlier` volume holds is linked."""
    for offer in offers:
        check_path(offer.path)
    needed = [offer for offer in offers if not _reuse(volume, offer, earlier)]
    offsets = {offer.path: Partial(user, offer.size, offer.checksum).arrived() for offer in needed}
    if needed:
        require_room(volume.root, sum(offer.size - offsets[offer.path] for offer in needed))
    return offsets


def receive_plain(volume: Volume, path: str, source: Readable, executable: bool | None = None) -> None:
    """A file of which nothing is known beforehand."""
    with volume.creating(path, _executable(volume, path, executable)) as file:
        file.writelines(_blocks(source, volume))


def receive_part(user: User, volume: Volume, offer: Offer, offset: int, source: Readable) -> int:
    """Add to what has arrived, and say how much that is now. The last byte puts the file in its place."""
    check_path(offer.path)
    partial = Partial(user, offer.size, offer.checksum)
    with explained(offer.path), partial.opened() as file:
        if offset > (arrived := file.seek(0, os.SEEK_END)):
            raise Conflict(f'Only {arrived} bytes of "{offer.path}" have arrived. Go on from there.')
        file.truncate(offset)
        file.seek(offset)
        try:
            arrived = _append(volume, offer, file, source)
        except (SpecError, DiskFull, OSError):  # wrong, or in the way on a full disk
            partial.remove()
            raise
        if arrived == offer.size:
            partial.remove()
        return arrived


def receive_bundle(volume: Volume, source: Readable) -> None:
    try:
        for header, content in bundles.read(_blocks(source, volume)):
            if "omitted" not in header:
                executable = _executable(volume, header["path"], header.get("executable"))
                with volume.creating(header["path"], executable) as file:
                    file.write(content)
    except bundles.BrokenBundle as error:
        raise SpecError({"body": str(error)}) from None


def _append(volume: Volume, offer: Offer, file: BinaryIO, source: Readable) -> int:
    require_room(volume.root, offer.size - file.tell())
    running = None if file.tell() else Checksum(offer.checksum)
    for block in _blocks(source, volume):
        if file.tell() + len(block) > offer.size:
            raise SpecError({"size": f'"{offer.path}" is longer than {offer.size} bytes.'})
        file.write(block)
        if running:
            running.add(block)
    file.flush()
    if (arrived := file.tell()) == offer.size:
        _settle(volume, offer, file, running or Checksum(offer.checksum).add_file(file, offer.size))
    return arrived


def _settle(volume: Volume, offer: Offer, file: BinaryIO, checksum: Checksum) -> None:
    if str(checksum) != offer.checksum:
        message = f'"{offer.path}" does not match its checksum. Did it change on the way? Send it again.'
        raise SpecError({"checksum": message})
    os.fchmod(file.fileno(), 0o755 if _executable(volume, offer.path, offer.executable) else 0o644)
    if offer.checksum.startswith(DEFAULT):
        note_checksum(file, os.fstat(file.fileno()), offer.checksum)
    volume.adopt(offer.path, file)


def _reuse(volume: Volume, offer: Offer, earlier: Sequence[Volume]) -> bool:
    for holder in (volume, *earlier):
        with suppress(OSError), holder.open(offer.path) as file:
            status = os.fstat(file.fileno())
            alike = status.st_size == offer.size and offer.executable in (None, is_executable(status))
            if alike and checksum_of(file, status, offer.checksum) == offer.checksum:
                if holder is not volume:
                    volume.adopt(offer.path, file)
                return True
    return False


def _executable(volume: Volume, path: str, stated: bool | None) -> bool:
    """Unless the sender says, a script that is replaced stays one."""
    if stated is None:
        check_path(path)
        with suppress(OSError):
            return volume.entry(path).executable
    return bool(stated)


def _blocks(source: Readable, volume: Volume) -> Iterator[bytes]:
    for count in itertools.count():
        try:
            block = source.read(BLOCK_BYTES)
        except OSError:
            raise Conflict("The connection was lost before the end of the file. Send the rest.") from None
        if not block:
            return
        if count % _ROOM_CHECK_BLOCKS == 0:
            require_room(volume.root, len(block))
        yield block
