"""What is asked of a store. Names are relative to its location; the empty name is the location itself."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from training.engine.console import UserError, say

Result = TypeVar("Result")
MAX_PAUSE_SECONDS = 30.0
# For a store that a run has not reached yet: its address may simply be wrong.
FIRST_PATIENCE_SECONDS = 10.0


class Outage(UserError):
    """The store did not answer, or asked for patience. The same call may work later."""


class Store(ABC):
    def __init__(self, location: str, parameter: str) -> None:
        self.location, self.parameter = location.rstrip("/") or location, parameter

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """Every file at any depth. Empty if nothing is there yet."""

    @abstractmethod
    def get(self, name: str, target: Path) -> None: ...

    @abstractmethod
    def put(self, source: Path, name: str) -> None:
        """The file appears whole or not at all."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Harmless if it is gone."""

    def put_folder(self, source: Path, names: Sequence[str], folder: str, sent: set[str]) -> None:
        """In the order given: a bucket cannot rename, so the last file is what tells that all are there.

        `sent` collects what has arrived, so that a second try goes on from there.
        """
        for name in names:
            if (target := f"{folder}/{name}") not in sent:
                self.put(source / name, target)
                sent.add(target)

    def fetch(self, name: str, folder: Path) -> Path:
        """The file on this machine, to be read only. If it has to be copied, then into `folder`."""
        relative = PurePosixPath(name or self.location.rpartition("/")[2])
        if relative.is_absolute() or ".." in relative.parts:
            raise self.error(name, "its name leads out of the folder")
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        self.get(name, folder / relative)
        return folder / relative

    def fetch_folder(self, names: Sequence[str], folder: Path) -> Path:
        """A folder on this machine that has at least these files."""
        for name in names:
            self.fetch(name, folder)
        return folder

    def existing(self) -> dict[str, int]:
        if not (sizes := self.sizes()):
            raise self.error("", "there is no file or folder of this name, or it is empty")
        return sizes

    def url(self, name: str) -> str:
        return f"{self.location}/{name}" if name else self.location

    def error(self, name: str, cause: str, kind: type[UserError] = UserError) -> UserError:
        return kind(f"{self.parameter}: {self.url(name)}: {cause.rstrip('.')}.")

    def require(self, module: str, remedy: str) -> Any:
        try:
            return import_module(module)
        except ImportError:
            raise self.error("", f"this store needs the package {module}. {remedy}") from None


def patiently(call: Callable[[], Result], seconds: float) -> Result:
    deadline, pause = time.monotonic() + seconds, 0.5
    while True:
        try:
            return call()
        except Outage as outage:
            if time.monotonic() + pause > deadline:
                raise
            if pause < 1:
                say(f"{outage} Trying again.")
        time.sleep(pause)
        pause = min(2 * pause, MAX_PAUSE_SECONDS)
