"""Figures about all teams."""

import sys
from collections.abc import Callable
from operator import itemgetter
from typing import Annotated, Any, Literal

import typer

from runyard.cli.admin.retention import in_words
from runyard.cli.common import AsJson, Row, connect, local_time, print_facts, print_json, print_listing
from runyard.units import format_bytes

Columns = dict[str, Callable[[Row], Any]]


def teams(as_json: AsJson = False) -> None:
    """List every team with its members, jobs, storage and retention."""
    print_listing(
        connect().team_overview(),
        {
            "TEAM": lambda team: team["name"],
            "MEMBERS": lambda team: team["members"],
            "RUNNING": lambda team: team["running_jobs"],
            "QUEUED": lambda team: team["queued_jobs"],
            "STORAGE": lambda team: (
                "-" if team["storage_bytes"] is None else format_bytes(team["storage_bytes"])
            ),
            "KEEPS RESULTS": lambda team: in_words(team["retention_days"], team["inherits_retention"]),
        },
        as_json=as_json,
        empty="No teams. Make one with `runyard team create NAME`.",
    )


def storage(
    measure: Annotated[bool, typer.Option("--measure", help="Measure anew, and wait for it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the disk space that each team's files take, as last measured."""
    report = connect().measure_storage() if measure else connect().storage_usage()
    if as_json:
        print_json(report)
        return
    rows = [
        {name: format_bytes(size) for name, size in (row["bytes_by_kind"] | {"total": row["bytes"]}).items()}
        | {"team": row["team"]}
        for row in (report["teams"] if report["measured_at"] else [])
    ]
    names = ["team", *(name for name in (rows[0] if rows else ()) if name != "team")]
    print_listing(rows, _columns(names), as_json=False, empty="Nothing has been measured yet.")
    print()
    print_facts(
        [
            ("Half-sent files", report["partial_bytes"] and format_bytes(report["partial_bytes"])),
            ("Rest of the home", report["measured_at"] and format_bytes(report["other_bytes"])),
            ("Unread folders", report["unread_folders"]),
            ("Measured", local_time(report["measured_at"])),
            ("Free now", f"{format_bytes(report['free_bytes'])} of {format_bytes(report['disk_bytes'])}"),
        ]
    )


def usage(
    since: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The first day, in UTC. Default: 30 days in all.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day. Default: today.")
    ] = None,
    by: Annotated[Literal["team", "user", "both"], typer.Option(help="What each row is for.")] = "both",
    team: Annotated[str | None, typer.Option(metavar="NAME", help="Only this team.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show GPU-hours, CPU-hours and jobs. A team's admins may see their own teams'."""
    if as_csv and as_json:
        raise typer.BadParameter("Give --csv or --json, not both.")
    if as_csv:
        sys.stdout.buffer.write(connect().usage_csv(since, until, by=by, team=team))
        return
    report = connect().usage(since, until, by=by, team=team)
    if as_json:
        print_json(report)
        return
    names: list[str] = ["team", "user"] if by == "both" else [by]
    total = report["total"] | dict.fromkeys(names, "") | {names[0]: "(total)"}
    print(f"{report['since']} to {report['until']}, UTC")
    print_listing(
        [*report["results"], total] if report["results"] else [],
        _columns(names)
        | {
            "GPU-HOURS": lambda row: f"{row['gpu_hours']:,.2f}",
            "CPU-HOURS": lambda row: f"{row['cpu_hours']:,.2f}",
            "JOBS": lambda row: row["jobs"],
        },
        as_json=False,
        empty="No job ran on those days.",
    )


def _columns(names: list[str]) -> Columns:
    return {name.upper(): itemgetter(name) for name in names}
