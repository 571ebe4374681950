from typing import Annotated

import typer

from runyard.cli.common import connect


def quota(
    team: str,
    gpus: Annotated[int | None, typer.Option(min=0, help="Left out: no limit.")] = None,
    cpus: Annotated[int | None, typer.Option(min=0, help="Left out: no limit.")] = None,
) -> None:
    """Set the most that a team's jobs may hold at once."""
    connect().set_quota(team, gpus=gpus, cpus=cpus)
    limits = ("any number of" if most is None else most for most in (gpus, cpus))
    print("{} may hold {} GPUs and {} CPUs.".format(team, *limits))
