from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from runyard.cli import files
from runyard.cli.common import (
    AsJson,
    OnlyTeam,
    Row,
    Source,
    Team,
    Yes,
    confirm,
    connect,
    group,
    local_time,
    print_json,
    print_listing,
)
from runyard.cli.progress import progress_bar
from runyard.units import count_of

app = group("Read-write folders that outlast jobs.")

Guest = Annotated[
    str | None, typer.Option("--team", metavar="NAME", help="Who gets it; default: its own team.")
]


@app.command(epilog="Example: runyard workspace create bert")
def create(name: str, team: Team = None, as_json: AsJson = False) -> None:
    """Create an empty workspace, private to you."""
    workspace = connect().create_workspace(name, team=team)
    if as_json:
        print_json(workspace)
    else:
        print(f"Created the workspace {name}. Mount it with --workspace {name}:/workspace.")


@app.command(epilog="Example: runyard workspace share bert --team vision --mode ro")
def share(
    name: str,
    team: Guest = None,
    mode: Annotated[str | None, typer.Option(metavar="rw|ro", help="Default: as it was, else rw.")] = None,
    as_json: AsJson = False,
) -> None:
    """Share a workspace with a team, or change how it is shared."""
    if mode and mode.lower() not in ("rw", "ro"):
        raise typer.BadParameter("The mode is rw or ro.")
    workspace = connect().share_workspace(name, team, mode=mode.lower() if mode else None)
    if as_json:
        print_json(workspace)
    else:
        print(f"{files.full_name(workspace)} is shared with {_shares(workspace)}.")


@app.command(epilog="Example: runyard workspace unshare bert --team vision")
def unshare(name: str, team: Guest = None) -> None:
    """Stop sharing a workspace with a team. Jobs that are running keep it mounted."""
    connect().unshare_workspace(name, team)
    print(f"{name} is no longer shared with {team or 'its team'}.")


@app.command("list", epilog="Example: runyard workspace list --json")
def list_workspaces(team: OnlyTeam = None, as_json: AsJson = False) -> None:
    """List your workspaces and those shared with your teams."""
    print_listing(
        connect().workspaces(team=team),
        {
            "NAME": lambda workspace: workspace["name"],
            "TEAM": lambda workspace: workspace["team"],
            "OWNER": lambda workspace: workspace["owner"],
            "SHARED WITH": lambda workspace: _shares(workspace) or "-",
            "CREATED": lambda workspace: local_time(workspace["created_at"]),
        },
        as_json=as_json,
        empty="No workspaces. Make one with `runyard workspace create NAME`.",
    )


@app.command("files", epilog="Example: runyard workspace files bert checkpoints")
def list_files(
    name: str,
    path: files.Folder = "",
    recursive: files.Recursive = False,
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """List a workspace's files."""
    files.print_entries(connect().workspace_files(name, path=path, recursive=recursive, team=team), as_json)


@app.command(epilog="Example: runyard workspace preview bert scores.csv")
def preview(
    name: str, path: files.File, rows: files.Rows = 20, team: Team = None, as_json: AsJson = False
) -> None:
    """Show the first rows of a file."""
    files.print_preview(connect().preview_workspace(name, path, rows=rows, team=team), as_json)


@app.command(epilog="Example: runyard workspace jobs bert")
def jobs(name: str, team: Team = None, as_json: AsJson = False) -> None:
    """List the jobs that mounted a workspace."""
    files.print_jobs(connect().workspace_jobs(name, team=team), as_json)


@app.command(epilog="Example: runyard workspace upload bert ./src --into code")
def upload(
    name: str,
    path: Source,
    into: Annotated[str, typer.Option(metavar="FOLDER", help="Default: the top.", show_default=False)] = "",
    team: Team = None,
) -> None:
    """Copy a file, or a folder's contents, into a workspace. Files of the same name are replaced."""
    with progress_bar("Uploading") as progress:
        sent = connect().upload_to_workspace(name, path, into=into, team=team, progress=progress)
    print(f"Uploaded {count_of(len(sent), 'file')} to {name}." if sent else f"{name} is up to date.")


@app.command(epilog="Example: runyard workspace download bert ./out --file SQuAD/pytorch_model.bin")
def download(name: str, folder: files.Destination = Path(), path: files.Part = "", team: Team = None) -> None:
    """Copy a workspace, or a file or folder of it, to this machine. Run it again to resume."""
    files.download(partial(connect().download_workspace, name, folder, path=path, team=team), folder)


@app.command(epilog="Example: runyard workspace remove bert checkpoints/old")
def remove(
    name: str,
    path: Annotated[str, typer.Argument(help="A file or folder in the workspace.")],
    team: Team = None,
    yes: Yes = False,
) -> None:
    """Delete a file or folder from a workspace."""
    client = connect()
    name = files.full_name(client.workspace(name, team=team))
    confirm(f"Delete {path} from {name} for good?", yes)
    client.delete_from_workspace(name, path)
    print(f"Deleted {path} from {name}.")


@app.command(epilog="Example: runyard workspace delete bert")
def delete(name: str, team: Team = None, yes: Yes = False) -> None:
    """Delete a workspace with all its files."""
    client = connect()
    name = files.full_name(client.workspace(name, team=team))
    confirm(f"Delete the workspace {name} with all its files for good?", yes)
    client.delete_workspace(name)
    print(f"Deleted {name}.")


def _shares(workspace: Row) -> str:
    return ", ".join(f"{share['team']} ({share['mode']})" for share in workspace["shares"])
