from datetime import datetime
from itertools import islice
from typing import Annotated

import typer

from runyard.cli.common import AsJson, OnlyTeam, connect, local_time, print_listing

app = typer.Typer()


def _moment(text: str) -> str:
    """In local time unless it names a zone, like the times that are printed."""
    try:
        return datetime.fromisoformat(text).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise typer.BadParameter("Give a date or a time, as in 2026-03-01 or '2026-03-01 14:00'.") from None


@app.command(epilog="Example: runyard audit --action job.kill --since 2026-03-01")
def audit(
    team: OnlyTeam = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Only this user's.")] = None,
    action: Annotated[str | None, typer.Option(metavar="NAME", help="As in job.kill, job or kill.")] = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="In the subject or detail.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", parser=_moment, help="From then on.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", parser=_moment, help="Before then.")] = None,
    limit: Annotated[
        int, typer.Option(min=0, max=10**9, metavar="N", help="At most so many; 0 for all.")
    ] = 50,
    as_json: AsJson = False,
) -> None:
    """Show who did what, newest first."""
    entries = connect().audit(team=team, user=user, action=action, search=search, since=since, until=until)
    print_listing(
        islice(entries, limit or None),
        {
            "TIME": lambda entry: local_time(entry["time"]),
            "USER": lambda entry: entry["user"] or "Runyard",
            "TEAM": lambda entry: entry["team"] or "-",
            "ACTION": lambda entry: entry["action"],
            "SUBJECT": lambda entry: entry["subject"],
            "DETAIL": lambda entry: entry["detail"],
        },
        as_json=as_json,
        empty="No entry matches. You see your own actions, and all in the teams of which you are an admin.",
    )
