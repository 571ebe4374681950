"""Lengths of training as Composer writes them: 2e9tok, 5000ba, 80000sp or 3ep."""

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
