from typing import Annotated

import typer

from runyard.cli.common import (
    AsJson,
    Row,
    Yes,
    confirm,
    connect,
    group,
    local_time,
    print_json,
    print_listing,
)
from runyard.units import count_of, format_bytes

app = group("How long results are kept after their job has ended.")

Keep = Annotated[
    str, typer.Argument(metavar="DAYS", help='A number, "forever", or for a team "default" to follow that.')
]
Team = Annotated[str | None, typer.Option(metavar="NAME", help="Without it: the server's default.")]


@app.command("list", epilog="Example: runyard admin retention list --json")
def list_rules(as_json: AsJson = False) -> None:
    """Show the server's default, and what holds for each team."""
    rules = connect().retention()
    if as_json:
        print_json(rules)
        return
    print_listing(
        [{"team": "(server default)", "days": rules["days"], "inherit": False}, *rules["teams"]],
        {
            "TEAM": lambda rule: rule["team"],
            "KEEPS RESULTS": lambda rule: in_words(rule["days"], rule["inherit"]),
        },
        as_json=False,
        empty="",
    )


@app.command(epilog="Example: runyard admin retention preview 90 --team default")
def preview(keep: Keep, team: Team = None, as_json: AsJson = False) -> None:
    """Show what a rule would delete now. Changes nothing."""
    days, inherit = _parse(keep)
    found = connect().preview_retention(days, team=team, inherit=inherit)
    if as_json:
        print_json(found)
    else:
        _print_preview(found)


@app.command("set", epilog="Example: runyard admin retention set 90 --team default")
def set_rule(keep: Keep, team: Team = None, yes: Yes = False) -> None:
    """Set a rule, after showing what it deletes now. Jobs keep their record, log and metrics."""
    days, inherit = _parse(keep)
    client = connect()
    found = client.preview_retention(days, team=team, inherit=inherit)
    _print_preview(found)
    if found["count"]:
        confirm("Save the rule and delete them?", yes)
    client.set_retention(days, team=team, inherit=inherit)
    rule = "follows the server's default" if inherit else f"keeps results {in_words(days)}"
    print(f"{f'The team {team}' if team else 'By default, a team'} now {rule}.")


def in_words(days: int | None, inherited: bool = False) -> str:
    return f"for {count_of(days, 'day') if days else 'ever'}{' (inherited)' if inherited else ''}"


def _parse(keep: str) -> tuple[int | None, bool]:
    if keep in ("forever", "default"):
        return None, keep == "default"
    if not keep.isdecimal() or len(keep) > 9:
        raise typer.BadParameter('DAYS is a whole number, "forever" or "default".')
    return int(keep), False


def _print_preview(found: Row) -> None:
    print_listing(
        found["oldest"],
        {
            "JOB": lambda row: row["job"],
            "NAME": lambda row: row["name"],
            "TEAM": lambda row: row["team"],
            "ENDED": lambda row: local_time(row["ended_at"]),
            "SIZE": lambda row: "-" if row["bytes"] is None else format_bytes(row["bytes"]),
            "NOTE": lambda row: "waits for the job that mounts it" if row["held"] else "",
        },
        as_json=False,
        empty="No results would be deleted now.",
    )
    if found["count"]:
        jobs, size = count_of(found["count"], "job"), format_bytes(found["bytes"])
        print(f"The results of {jobs} would be deleted: {size} as last measured.")
