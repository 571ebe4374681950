"""A job's numbers, alone and beside those of others."""

import json
import math
import sys
from operator import itemgetter
from typing import Annotated, Any

import typer

from runyard.cli.common import AsJson, JobId, Row, connect, print_json, print_listing
from runyard.cli.job import figure


def metrics(
    job_id: JobId,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="List this metric's points.")] = None,
    points: Annotated[int, typer.Option(min=2, help="List at most this many, spikes included.")] = 50,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every point as CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the last value of each metric, or the points of one."""
    client = connect()
    if as_csv:
        if as_json:
            raise typer.BadParameter("Give --csv or --json, not both.")
        for text in client.metrics_csv(job_id, name):
            sys.stdout.buffer.write(text.encode())
        return
    columns = {"STEP": lambda row: row["step"], "VALUE": lambda row: figure(row["value"])}
    if name is None:
        rows = client.latest_metrics(job_id)
        columns = {"NAME": lambda row: row["name"], **columns, "SOURCE": lambda row: row["source"]}
    else:
        series = client.metric(job_id, name, points=points)
        listed = zip(series["steps"], series["times"], series["values"], strict=True)
        rows = [{"step": step, "time": time, "value": _strict(value)} for step, time, value in listed]
    print_listing(rows, columns, as_json=as_json, empty=f"Job {job_id} has reported no metrics.")


def compare(
    job_ids: Annotated[list[int], typer.Argument(metavar="ID...", help="The jobs' numbers.")],
    as_json: AsJson = False,
) -> None:
    """Show the parameters in which jobs differ, and their last and best values."""
    found = connect().compare(job_ids)
    if as_json:
        print_json(found)
        return
    titles = [f"{job['id']} {job['name']}" for job in found["jobs"]]
    table = [[each["name"], *map(figure, each["values"])] for each in found["parameters"] if each["differs"]]
    table += [[each["name"], *map(_score, each["scores"])] for each in found["metrics"]]
    print_listing(
        [dict(zip(["NAME", *titles], row, strict=True)) for row in table],
        {title: itemgetter(title) for title in ["NAME", *titles]},
        as_json=False,
        empty="The jobs have the same parameters, and no metrics.",
    )


def _score(score: Row | None) -> str:
    if score is None or score["best"] is None:
        return figure(score["last"] if score else None)
    return f"{figure(score['last'])} (best {figure(score['best'])})"


def _strict(value: float) -> Any:
    """As the API spells what strict JSON has no number for."""
    return value if math.isfinite(value) else json.dumps(value)
