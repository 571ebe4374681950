"""Copy what a replica writes into the server's own spool. No link is followed, and every line is checked."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from jobs.executors import mirror
from jobs.executors.engines import vetting
from training.supervisor import holes
from training.supervisor.hosted import addresses
from training.supervisor.spool import ExitRecord, Spool

_BLOCK_BYTES = 4 << 20
_MAX_LINE_BYTES = 128 << 20


def copy(source: Spool, target: Spool, is_final: bool = False) -> bool:
    """Says whether it has caught up."""
    screen = read(source.screen)  # before the log, of which it names an offset
    pieces, caught_up = {}, True
    for name, offset in mirror.sizes(target).items():
        with suppress(OSError), _opened(getattr(source, name)) as file:
            data, has_more = _lines(file, name, offset, is_final)
            caught_up &= not has_more
            if data:
                pieces[name] = offset, data
                holes.release(file.fileno(), max(0, offset - len(data)), offset)
    shown = None
    if caught_up and screen != read(target.screen):
        with suppress(ValueError):
            vetting.Screen.model_validate_json(screen)
            shown = screen.decode()
    if pieces or shown:
        mirror.receive(target, mirror.Upload(pieces, shown))
    return caught_up


def exit_of(source: Spool) -> ExitRecord | None:
    addresses.refresh(source)
    with suppress(ValueError):
        return ExitRecord(**vetting.Exit.model_validate_json(read(source.exit)).model_dump())
    return None


def address_of(source: Spool) -> addresses.Address | None:
    with suppress(ValueError):
        return vetting.ADDRESS.validate_json(read(source.address))
    return None


def read(path: Path) -> bytes:
    with suppress(OSError), _opened(path) as file:
        return file.read(_BLOCK_BYTES)
    return b""


def _lines(file: BinaryIO, name: str, offset: int, is_final: bool) -> tuple[bytes, bool]:
    file.seek(offset)
    data = bytearray()
    while len(data) < _BLOCK_BYTES:
        line = file.readline(_MAX_LINE_BYTES)
        is_whole = line.endswith(b"\n") or len(line) == _MAX_LINE_BYTES
        # NFS shows zeros where a page has yet to arrive.
        if not is_whole or (b"\0" in line and not is_final):
            return bytes(data), False
        data += vetting.vetted(name, line[:-1] + b"\n")
    return bytes(data), True


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(f"{path} is not a file")
        yield file
