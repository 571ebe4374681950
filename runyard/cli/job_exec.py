"""Run a command inside a running job."""

import os
import signal
import sys
from typing import Annotated

import typer

from runyard.cli.common import Last, connect, newest_job_id, printable
from runyard.errors import CannotRun

EXAMPLE = "Example: runyard job exec 12 -- nvidia-smi"


def exec_in_job(
    # Text, since with --last the parser takes the command's first word for it.
    job_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The job's number.")] = None,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- CMD...]", help="Default: a shell.")
    ] = None,
    tty: Annotated[
        bool | None,
        typer.Option(
            "--tty/--no-tty", "-t/-T", help="Give it a terminal; default: if nothing is redirected."
        ),
    ] = None,
    replica: Annotated[int, typer.Option(min=0, help="In this replica.")] = 0,
    last: Last = False,
) -> None:
    """Run a command or a shell inside a running job, and exit with its code."""
    words = [] if job_id is None else [str(job_id), *(command or ())]
    if last == bool(words and words[0].isdecimal()):
        raise typer.BadParameter("Give a job's ID or --last.")
    client = connect()
    number = newest_job_id(client) if last else int(words.pop(0))
    # As an exception, so that the terminal is put back.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        finished = client.exec(
            number,
            words,
            stdin=sys.stdin.buffer if sys.stdin else b"",
            stdout=sys.stdout.buffer,
            stderr=sys.stderr.buffer,
            terminal=all(map(os.isatty, range(3))) if tty is None else tty,
            replica=replica,
        )
    except CannotRun as error:
        print("Error:", printable(error), file=sys.stderr)
        raise typer.Exit(error.exit_code) from None
    raise typer.Exit(finished.returncode)
