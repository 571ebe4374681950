"""Where a replica is reached, which only the replica itself can tell."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TypeVar

from training.supervisor.launch import SetupError
from training.supervisor.set_up import Interrupted
from training.supervisor.spool import Spool, publish

# Without gang admission, a pod may wait long for the others' turn and images.
_PATIENCE_SECONDS = 3600
Found = TypeVar("Found")


@dataclass(frozen=True)
class Address:
    node: str
    address: str
    door_port: int
    peer_port: int = 0
    master_port: int = 0

    def publish(self, spool: Spool) -> None:
        publish(spool.address, json.dumps(asdict(self)))


def refresh(spool: Spool) -> None:
    """NFS remembers that a name is missing until its folder is opened."""
    with suppress(OSError):
        os.close(os.open(spool.folder, os.O_RDONLY))


def await_replica(index: int, look: Callable[[], Found], own: Spool) -> Found:
    """`look` raises OSError for as long as that replica is not there."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        with suppress(OSError):
            return look()
        if own.stop.exists():
            raise Interrupted("stopped", "")
        if time.monotonic() > deadline:
            raise SetupError(f"Replica {index} did not appear within {_PATIENCE_SECONDS // 60} minutes.")
        time.sleep(0.2)
