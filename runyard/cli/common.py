"""Options and output that the commands share."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from runyard.client import Client

Row = dict[str, Any]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Team = Annotated[
    str | None, typer.Option(metavar="NAME", help="Default: the team you switched to, else your first.")
]
Source = Annotated[Path, typer.Argument(exists=True, help="A file or folder on this machine.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
JobId = Annotated[int, typer.Argument(metavar="ID", help="The job's number.")]


def group(summary: str) -> typer.Typer:
    return typer.Typer(help=summary, no_args_is_help=True, rich_markup_mode=None)


def connect() -> "Client":
    from runyard.client import Client

    return Client()


def confirm(question: str, yes: bool) -> None:
    """Asks only a person: a script that names a thing to delete means it."""
    if not yes and sys.stdin.isatty():
        typer.confirm(question, abort=True)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def print_listing(
    rows: Iterable[Row], columns: Mapping[str, Callable[[Row], Any]], *, as_json: bool, empty: str
) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    if as_json:
        print_json(rows)
    elif not rows:
        print(empty)
    else:
        table = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            # Text, because Rich would read brackets in a name as markup.
            table.add_row(*(Text(str(cell(row))) for cell in columns.values()))
        Console(width=None if sys.stdout.isatty() else 1000).print(table)


def print_facts(facts: Iterable[tuple[str, Any]]) -> None:
    """Aligned labels and values. Those without a value are left out."""
    shown = [(label, value) for label, value in facts if value]
    width = max(len(label) for label, _ in shown) + 2
    for label, value in shown:
        print(f"{label:<{width}}{value}")


def local_time(timestamp: str | None) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}" if timestamp else ""


def outcome(job: Row) -> str:
    details = [job["reason"]] if job["reason"] not in (None, "exit") else []
    if job["exit_code"]:
        details.append(f"exit code {job['exit_code']}")
    return f"{job['state']} ({', '.join(details)})" if details else job["state"]
