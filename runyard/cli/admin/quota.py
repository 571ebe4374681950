from typing import Annotated

import typer

from runyard.cli.common import connect
from runyard.units import count_of

Most = Annotated[
    str | None, typer.Option(metavar="N", help="A number, or none for no limit. Left out, it stays.")
]


def quota(team: str, gpus: Most = None, cpus: Most = None) -> None:
    """Show or set the most that a team's jobs may hold at once."""
    changes = {key: _most(text) for key, text in (("gpus", gpus), ("cpus", cpus)) if text is not None}
    now = connect().set_quota(team, **changes)
    limits = (
        f"any number of {unit}s" if most is None else count_of(most, unit)
        for unit, most in (("GPU", now["gpu_quota"]), ("CPU", now["cpu_quota"]))
    )
    print(f"{team} may hold {' and '.join(limits)}.")


def _most(text: str) -> int | None:
    if text != "none" and not text.isdecimal():
        raise typer.BadParameter(f'"{text}" is neither a whole number nor none.')
    return None if text == "none" else int(text)
