"""Look at sweeps, and end them."""

from typing import Annotated

import typer

from runyard.cli.common import AsJson, Row, connect, group, local_time, print_listing

app = group("List and kill sweeps. `job run --sweep` launches one.")


def tally(sweep: Row) -> str:
    return ", ".join(f"{count} {state}" for state, count in sweep["states"].items())


@app.command("list", epilog="Example: runyard sweep list")
def list_sweeps(as_json: AsJson = False) -> None:
    """List sweeps, newest first. `job list --sweep ID` lists the jobs of one."""
    columns = {
        "ID": lambda sweep: sweep["id"],
        "NAME": lambda sweep: sweep["name"],
        "JOBS": tally,
        "OWNER": lambda sweep: sweep["owner"],
        "SUBMITTED": lambda sweep: local_time(sweep["created_at"]),
    }
    print_listing(connect().sweeps(), columns, as_json=as_json, empty="No sweeps.")


@app.command(epilog="Example: runyard sweep kill 3")
def kill(sweep_id: Annotated[int, typer.Argument(metavar="ID", help="The sweep's number.")]) -> None:
    """Kill those of its jobs that have not ended."""
    print(f"Sweep {sweep_id}: {tally(connect().kill_sweep(sweep_id))}")
