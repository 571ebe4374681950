"""Lengths of training as Composer writes them: 2e9tok, 5000ba, 80000sp or 3ep."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

UNITS = {"tok": "tokens", "ba": "batches", "sp": "sequences", "ep": "epochs"}
_FORM = re.compile(r"([0-9][0-9_]*(?:\.[0-9]*)?(?:[eE]\+?[0-9]{1,2})?) *([A-Za-z]*)")


@dataclass(frozen=True)
class Duration:
    amount: int
    unit: str

    def steps(
        self, batch_size: int, length: int, epoch_size: Callable[[], int], done: tuple[int, int] = (0, 0)
    ) -> int:
        """Rounded up. `epoch_size` reads the data to count its sequences, so only epochs call it.

        `done` is the steps and sequences so far, whose batches may have had another size.
        """
        if self.unit == "ba":
            return self.amount
        sequences = -(-self.amount // length) if self.unit == "tok" else self.amount
        if self.unit == "ep":
            sequences *= epoch_size()
        return done[0] + max(0, -(-(sequences - done[1]) // batch_size))


@dataclass(frozen=True)
class Timing:
    """Turns times within a run into steps. A time is a number of steps, a duration, or a share: 0.06dur."""

    batch_size: int
    length: int
    epoch_size: Callable[[], int]
    duration: Duration

    @property
    def steps(self) -> int:
        return self.duration.steps(self.batch_size, self.length, self.epoch_size)

    def exactly(self, time: int | str) -> float:
        """As Composer does, a share is rounded down in the duration's own unit, or in steps for epochs."""
        if isinstance(time, int):
            return time
        if (share := parse_share(time)) is None:
            return self._in_steps(parse_duration(time))
        if self.duration.unit == "ep":
            return int(share * self.steps)
        return self._in_steps(Duration(int(share * self.duration.amount), self.duration.unit))

    def interval(self, time: int | str) -> int:
        """Rounded up, so that 0.5dur comes round twice and not a third time just before the end."""
        share = None if isinstance(time, int) else parse_share(time)
        return math.ceil(self.exactly(time) if share is None else share * self.steps)

    def _in_steps(self, duration: Duration) -> float:
        if duration.unit == "ba":
            return duration.amount
        sequences = duration.amount / self.length if duration.unit == "tok" else duration.amount
        return sequences * (self.epoch_size() if duration.unit == "ep" else 1) / self.batch_size


def parse_share(text: str) -> Decimal | None:
    """None if the time has another unit than dur."""
    if not (match := re.fullmatch(r"(([0-9]+\.?[0-9]*|\.[0-9]+)([eE]-?[0-9]{1,2})?) *dur", text)):
        return None
    if (share := Decimal(match[1])) > 1:
        raise ValueError("dur is a share of the run, so it goes from 0 to 1")
    return share


def checked_time(time: object) -> int | str:
    """Whole steps become a number."""
    text = str(time).strip()
    if steps := re.fullmatch(r"([0-9]{1,18})(ba)?|(0)(ep|sp|tok)", text):
        return int(steps[1] or 0)
    if not text[-1:].isalpha():
        raise ValueError("Give a whole number of steps, or a time such as 1ep, 4000sp or 0.1dur")
    if parse_share(text) is None:
        parse_duration(text)
    return text


def checked_duration(text: str | None, max_steps: int | None) -> str | None:
    if text and parse_duration(text) and max_steps is not None:
        raise ValueError("Give a duration or max_steps, not both")
    return text


def parse_duration(text: str) -> Duration:
    units = ", ".join(f"{unit} ({meaning})" for unit, meaning in UNITS.items())
    if not (match := _FORM.fullmatch(text)) or not match[2]:
        raise ValueError(f"Give a number and a unit, as in 2e9tok. The units are {units}")
    if match[2] not in UNITS:
        raise ValueError(f'There is no unit "{match[2]}". The units are {units}')
    amount = Decimal(match[1].replace("_", ""))
    if amount != int(amount) or not 1 <= amount <= 10**18:
        raise ValueError(f"Give a whole number of {UNITS[match[2]]}, from 1 to 1e18")
    return Duration(int(amount), match[2])
