import shlex
import signal
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from runyard.cli.common import Team, connect
from runyard.cli.workspace import app
from runyard.units import count_of


class Mode(StrEnum):
    RW = "rw"
    RO = "ro"


@app.command(epilog="Example: runyard workspace mount bert /tmp/workspace --mode rw")
def mount(
    name: str,
    folder: Annotated[Path, typer.Argument(metavar="DIR", readable=False, help="An empty or new folder.")],
    mode: Annotated[Mode, typer.Option(case_sensitive=False, help="Read and write, or read only.")] = Mode.RW,
    foreground: Annotated[bool, typer.Option("--foreground", help="Stay, and unmount on Ctrl-C.")] = False,
    team: Team = None,
) -> None:
    """Show a workspace in a folder of this machine. Needs rclone and FUSE."""
    mounted = connect().mount_workspace(name, folder, mode=mode, team=team)
    done = f"Mounted {name} at {mounted.folder}, {'read and write' if mode == Mode.RW else 'read only'}."
    if not foreground:
        print(f"{done} End with `runyard workspace unmount {shlex.quote(str(mounted.folder))}`.")
        return
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # a script's background job ignores SIGINT
        signal.signal(ending, signal.default_int_handler)
    try:
        print(f"{done} End with Ctrl-C.", flush=True)
        mounted.wait()
    except KeyboardInterrupt:
        unmount(mounted.folder)


@app.command(epilog="Example: runyard workspace unmount /tmp/workspace")
def unmount(
    folder: Annotated[Path, typer.Argument(metavar="DIR", readable=False, help="Where it is mounted.")],
    force: Annotated[
        bool, typer.Option("--force", help="Do not wait. Unsent files are kept for the next mount there.")
    ] = False,
) -> None:
    """Wait until what was written has reached the server, then end a mount."""
    from runyard.mounts.mount import Mount

    told = False

    def tell(unsent: list[str]) -> None:
        nonlocal told
        if not told:
            told = True
            with suppress(OSError):  # the terminal has closed
                print(f"Waiting for {count_of(len(unsent), 'file')} to reach the server.", file=sys.stderr)

    Mount(folder).unmount(force=force, on_wait=tell)
    print(f"Unmounted {folder}.")
