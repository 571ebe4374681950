"""Track colour (SGR) state, so that each stored line carries its own colours."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

# Codes that replace one another share a slot, named by the code that clears it.
_SLOTS = {
    **dict.fromkeys([*range(30, 39), *range(90, 98)], 39),
    **dict.fromkeys([*range(40, 49), *range(100, 108)], 49),
    **dict.fromkeys([1, 2], 22),
    **{code: code + 20 for code in (3, 4, 5, 7, 8, 9)},
}


@lru_cache(maxsize=1024)
def apply(pen: str, parameters: str) -> str:
    """A pen is the parameters of the one sequence that sets it, and "" is the default."""
    slots: dict[int, str] = {}
    codes = iter(f"{pen};{parameters}".split(";"))
    for code in codes:
        number = int(code.partition(":")[0] or 0)
        if code in ("38", "48", "58"):
            form = next(codes, "5")
            code = ";".join([code, form, *(next(codes, "0") for _ in range(3 if form == "2" else 1))])
        if number == 0:
            slots.clear()
        elif number in _SLOTS:
            slots[_SLOTS[number]] = code if ";" in code or ":" in code else str(number)
        else:
            slots.pop(number, None)
    return ";".join(slots.values())


def paint(text: str, pens: list[str]) -> Iterator[str]:
    """The runs of a line that has one pen for each character."""
    start = 0
    for pen, run in groupby(pens[: len(text)]):
        end = start + len(list(run))
        yield f"\x1b[{pen}m{text[start:end]}\x1b[0m" if pen else text[start:end]
        start = end
