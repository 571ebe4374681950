"""What the scheduler asks of every backend."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

from training.supervisor.launch import Launch
from training.supervisor.spool import ExitRecord, Spool


class Phase(Enum):
    ABSENT = "absent"  # no supervisor has claimed the replica yet
    ALIVE = "alive"  # the supervisor, or some process of the job, still runs
    ENDED = "ended"  # every process is gone
    UNKNOWN = "unknown"  # the backend gave no answer, which is not a failure


@dataclass(frozen=True)
class Status:
    phase: Phase
    exit: ExitRecord | None = None  # set exactly when the phase is ENDED
    waiting: str = field(default="", compare=False)  # an engine's reason


class Executor(Protocol):
    def render(self, spool: Spool, launch: Launch) -> list[str]:
        """What the backend is given: a command's words, a batch script or manifests. Pure."""

    def start(self, spool: Spool, launch: Launch) -> None:
        """Start the replica unless it was ever started or stopped. A failure ends it with cause "setup".

        An engine takes an attempt's replicas together, so they stay absent until the last is started.
        """

    def poll(self, spools: Sequence[Spool]) -> list[Status]:
        """One status for each spool, in order."""

    def stop(self, spool: Spool) -> None:
        """Ask the replica to end, and return at once. One that has not started never will."""

    def door(self, spool: Spool) -> socket.socket:
        """A new connection to the running replica's door. Raises OSError."""

    def refuse(self, spool: Spool, message: str) -> None:
        """End a replica that cannot be started, with cause "setup". One that has started goes on."""

    def cleanup(self, spool: Spool) -> None:
        """Remove an ended replica's scratch files, which can take long. The spool's records stay."""
