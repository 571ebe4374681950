"""The server's copy of a spool that is written elsewhere. It grows by offset, so a repeat adds nothing."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from training.supervisor.records import drop_torn_record
from training.supervisor.spool import ExitRecord, Spool, publish

GROWING_FILES = ("log", "events")


@dataclass(frozen=True)
class Upload:
    # By the name in GROWING_FILES: an offset, and the bytes from there on.
    pieces: Mapping[str, tuple[int, bytes]] = field(default_factory=dict)
    screen: str | None = None
    # Only with the last pieces.
    exit: ExitRecord | None = None


def sizes(spool: Spool) -> dict[str, int]:
    return {name: _size(getattr(spool, name)) for name in GROWING_FILES}


def receive(spool: Spool, upload: Upload) -> None:
    """What does not join on to the copy is dropped; the node sends it again once it has seen the sizes."""
    with _locked(spool):
        if spool.exit.exists():
            return
        joined = [_append(getattr(spool, name), *piece) for name, piece in upload.pieces.items()]
        if not all(joined):
            return
        if upload.screen is not None:
            publish(spool.screen, upload.screen)
        if upload.exit:
            _close(spool, upload.exit)


def end(spool: Spool, record: ExitRecord, *, fence: bool = False) -> None:
    """Close the copy without the node's word. The fence tells the supervisor, if it still sees the home."""
    with _locked(spool):
        if not spool.exit.exists():
            if fence:
                publish(spool.fence, "")
            _close(spool, record)


def _close(spool: Spool, record: ExitRecord) -> None:
    for name in GROWING_FILES:
        if (path := getattr(spool, name)).exists():
            drop_torn_record(path)
            with path.open("rb") as file:
                os.fsync(file.fileno())  # the node is about to delete the original
    spool.publish_exit(record)


def _append(path: Path, offset: int, data: bytes) -> bool:
    with path.open("ab") as file:
        if (size := file.tell()) < offset:
            return False
        file.write(data[size - offset :])
    return True


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


@contextmanager
def _locked(spool: Spool) -> Iterator[None]:
    spool.folder.mkdir(parents=True, exist_ok=True)
    with open(spool.folder / "mirror.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
