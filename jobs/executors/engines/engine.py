"""The little that differs from one engine to another."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from jobs.executors.engines.gang import Gang
from runyard.errors import Conflict
from training.supervisor.hosted.addresses import Address
from training.supervisor.launch import Launch

# For a TensorBoard, which has no instance of its own.
LEAST_MEMORY = 2 << 30


class Unreachable(Conflict):
    """The engine gave no answer. What was asked may have been done all the same."""


class Refused(Conflict):
    """Asking again would not help."""


class Full(Conflict):
    """It takes no more jobs for now."""


@dataclass(frozen=True)
class Ending:
    """What the engine did to a replica, in the terms of an exit record."""

    cause: str
    message: str
    phase: str = ""


@dataclass(frozen=True)
class Sight:
    """A replica as its engine sees it."""

    gone: bool = False  # nothing of it runs, or will
    ending: Ending | None = None
    waiting: str = ""
    # All that there is to show of one that is gone with no record and no ending.
    last_words: str = ""
    image_digest: str = ""


@dataclass(frozen=True)
class Check:
    name: str
    outcome: str  # "ok", "warning" or "failed"
    detail: str


@dataclass(frozen=True)
class Machine:
    """A kind of node, to make instance types of."""

    group: str  # leads their names, unless it is empty
    cpus: int
    memory_bytes: int
    gpus: int = 0
    gpu_name: str = ""
    gpu_memory_bytes: int = 0
    options: dict[str, Any] = field(default_factory=dict)
    # In their place, for the types with GPUs.
    gpu_options: dict[str, Any] = field(default_factory=dict)


class Engine(Protocol):
    """Whatever asks the engine may raise Unreachable."""

    title: str
    tag: str  # tells this cluster's jobs from the others that the engine has
    poll_seconds: float

    def render(self, gang: Gang, launch: Launch) -> list[str]:
        """The same for each of the gang's launches, and with no secret. Pure. Raises Refused."""

    def adapt(self, gang: Gang, launch: Launch) -> Launch:
        """The launch as the supervisor is to read it."""

    def submit(self, gang: Gang, launch: Launch) -> str:
        """Returns the engine's name for it. A repeat finds the first. Raises Refused or Full."""

    def look(self, gangs: Sequence[Gang]) -> dict[str, list[Sight]]:
        """By gang and replica, from one query. A gang of which there is no news is left out."""

    def cancel(self, gang: Gang) -> None: ...

    def remove(self, gang: Gang) -> None:
        """Whatever is left of a gang that has ended."""

    def dial(self, gang: Gang, index: int, address: Address) -> socket.socket:
        """A connection to the replica's door port. Raises OSError."""

    def check(self) -> list[Check]:
        """Never raises."""

    def machines(self) -> list[Machine]: ...
