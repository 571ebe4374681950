"""An attempt's replicas, which an engine takes as one job. All that is known of it lies in files.

engine/gang.json    Its name, size and door key.
engine/rendered     What the engine was given.
engine/tries        A byte for each time that it was about to be submitted.
engine/handle       The engine's name for it, once the engine has surely taken it.
engine/replica-N/   The spool that the supervisor writes. The server's own is a checked copy of it.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from training.supervisor.launch import Launch
from training.supervisor.spool import Spool, publish


def folder_of(spool: Spool) -> Path:
    return spool.folder.absolute().parent / "engine"


@contextmanager
def locked(spool: Spool) -> Iterator[None]:
    folder_of(spool).mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(folder_of(spool) / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@dataclass(frozen=True)
class Gang:
    folder: Path
    name: str
    size: int
    door_key: str = ""

    @classmethod
    def planned(cls, spool: Spool, launch: Launch, tag: str) -> Self:
        return cls(folder_of(spool), f"{prefix(tag)}{launch.job}-{launch.attempt}", launch.replicas)

    @classmethod
    def of(cls, spool: Spool) -> Self | None:
        try:
            return cls(folder_of(spool), **json.loads((folder_of(spool) / "gang.json").read_bytes()))
        except FileNotFoundError:
            return None

    def found(self) -> Self:
        fields = {"name": self.name, "size": self.size, "door_key": os.urandom(32).hex()}
        publish(self.folder / "gang.json", json.dumps(fields), mode=0o600)
        return type(self)(self.folder, **fields)  # type: ignore[arg-type]

    def spool(self, index: int) -> Spool:
        return Spool(self.folder / f"replica-{index}")

    @property
    def tries(self) -> int:
        return (self.folder / "tries").stat().st_size if (self.folder / "tries").exists() else 0

    def note_try(self, documents: list[str]) -> None:
        publish(self.folder / "rendered", "---\n".join(documents))
        with open(self.folder / "tries", "ab", buffering=0) as file:
            file.write(b".")
            os.fsync(file.fileno())

    def take_back_try(self) -> None:
        """For one that the engine has surely not taken."""
        os.truncate(self.folder / "tries", self.tries - 1)

    @property
    def rendered(self) -> str:
        return (self.folder / "rendered").read_text()

    @property
    def handle(self) -> str:
        return (self.folder / "handle").read_text() if (self.folder / "handle").exists() else ""

    def note_handle(self, handle: str) -> None:
        publish(self.folder / "handle", handle)

    @property
    def is_submitted(self) -> bool:
        return bool(self.handle) or self.has_started

    @property
    def has_started(self) -> bool:
        return any(os.path.lexists(self.spool(index).claim) for index in range(self.size))


def prefix(tag: str) -> str:
    return f"runyard-{tag}-"
