"""Figures beside their targets, as a Markdown table that the docs can take as it is."""

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Row:
    measure: str
    result: str
    target: str = ""
    missed: bool = False


def figure(measure: str, value: float, unit: str, *, under: float | None = None, decimals: int = 0) -> Row:
    result = f"{value:,.{decimals}f} {unit}"
    if under is None:
        return Row(measure, result)
    return Row(measure, result, f"under {under} {unit}", missed=value >= under)


def table(rows: Sequence[Row]) -> str:
    header = ("Measure", "Result", "Target")
    body = [(row.measure, row.result, row.target + (": MISSED" if row.missed else "")) for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in (header, rule, *body))


def machine() -> str:
    return (
        f"{psutil.cpu_count()} CPUs, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.2f}"
    )
