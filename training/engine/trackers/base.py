"""What a relay asks of a tracker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Run:
    name: str
    results: str
    params: dict[str, Any]
    # The tracker's id for it, if an earlier attempt began it.
    id: str | None


@dataclass(frozen=True)
class Point:
    step: int
    time: float
    series: dict[str, float]


class Tracker(Protocol):
    """Its calls may block for as long as they like."""

    id: str
    url: str | None

    def log(self, points: Sequence[Point]) -> None: ...

    def log_texts(self, step: int, texts: dict[str, str]) -> None: ...

    def finish(self, outcome: str) -> None: ...
