"""Options and output that the commands share."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from runyard.errors import RunyardError

if TYPE_CHECKING:
    from runyard.client import Client

Row = dict[str, Any]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Team = Annotated[
    str | None, typer.Option(metavar="NAME", help="Default: the team you switched to, else your first.")
]
OnlyTeam = Annotated[str | None, typer.Option("--team", metavar="NAME", help="Only this team's.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for the end; exit 1 unless it succeeds.")]
Follow = Annotated[bool, typer.Option("--follow", help="Like --wait, and print the log.")]
Document = Annotated[
    typer.FileBinaryRead,
    typer.Option("--file", "-f", metavar="FILE", help="YAML or JSON; - is standard input."),
]
Source = Annotated[Path, typer.Argument(exists=True, help="A file or folder on this machine.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
JobId = Annotated[int, typer.Argument(metavar="ID", help="The job's number.")]
Last = Annotated[bool, typer.Option("--last", help="Your newest job.")]

_STEERING = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069]")


def group(summary: str) -> typer.Typer:
    return typer.Typer(help=summary, no_args_is_help=True, rich_markup_mode=None)


def connect() -> "Client":
    from runyard.client import Client

    return Client()


def newest_job_id(client: "Client") -> int:
    newest = next(client.jobs(mine=True), None)
    if newest is None:
        raise RunyardError("You have no jobs yet. Launch one with `runyard job run`.")
    return newest["id"]


def confirm(question: str, yes: bool) -> None:
    """Asks only a person: a script that names a thing to delete means it."""
    if not yes and sys.stdin.isatty():
        typer.confirm(question, abort=True)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def printable(value: Any, *, keep: str = "") -> str:
    """Text that others wrote, with what would steer a terminal or reorder a line spelled out, as in \\x1b."""
    return _STEERING.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], str(value))


def print_listing(
    rows: Iterable[Row], columns: Mapping[str, Callable[[Row], Any]], *, as_json: bool, empty: str
) -> None:
    """One line a row, never wrapped or cut, so that a name can be copied and a line piped."""
    rows = list(rows)
    if as_json:
        print_json(rows)
        return
    if not rows:
        print(empty)
        return
    table = [
        [printable(title) for title in columns],
        *([printable(cell(row)) for cell in columns.values()] for row in rows),
    ]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    head, *body = (
        "  ".join(
            text + " " * (width - _width(text)) for text, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in table
    )
    bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    print(typer.style(head, bold=True) if bold else head, *body, sep="\n")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def print_facts(facts: Iterable[tuple[str, Any]]) -> None:
    """Aligned labels and values. Those without a value are left out."""
    shown = [(printable(label), printable(value, keep="\n")) for label, value in facts if value]
    width = max((len(label) for label, _ in shown), default=0) + 2
    for label, value in shown:
        print(label.ljust(width) + value.replace("\n", "\n" + " " * width))


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print("Warning:", printable(warning), file=sys.stderr)


def local_time(timestamp: str | None) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}" if timestamp else ""


def notices(job: Row) -> list[str]:
    return [event["message"] for event in job["history"] if not event["state"]]


def outcome(job: Row) -> str:
    details = [job["reason"]] if job["reason"] not in (None, "exit") else []
    if job.get("stale_since"):
        details.append("no answer")
    if job["exit_code"]:
        details.append(f"exit code {job['exit_code']}")
    return f"{job['state']} ({', '.join(details)})" if details else job["state"]
