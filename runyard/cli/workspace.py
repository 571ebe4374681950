from runyard.cli.common import AsJson, Source, Team, connect, group, local_time, print_json, print_listing
from runyard.units import count_of

app = group("Read-write folders that outlast jobs.")


@app.command(epilog="Example: runyard workspace create bert")
def create(name: str, team: Team = None, as_json: AsJson = False) -> None:
    """Create an empty workspace, private to you."""
    workspace = connect().create_workspace(name, team=team)
    if as_json:
        print_json(workspace)
    else:
        print(f"Created the workspace {name}. Mount it with --workspace {name}:/workspace.")


@app.command("list", epilog="Example: runyard workspace list --json")
def list_workspaces(as_json: AsJson = False) -> None:
    """List your workspaces."""
    print_listing(
        connect().workspaces(),
        {
            "NAME": lambda workspace: workspace["name"],
            "TEAM": lambda workspace: workspace["team"],
            "CREATED": lambda workspace: local_time(workspace["created_at"]),
        },
        as_json=as_json,
        empty="No workspaces. Make one with `runyard workspace create NAME`.",
    )


@app.command(epilog="Example: runyard workspace upload bert ./src")
def upload(name: str, path: Source, team: Team = None) -> None:
    """Copy a file, or a folder's contents, into a workspace. Files of the same name are replaced."""
    sent = connect().upload_to_workspace(name, path, team=team)
    print(f"Uploaded {count_of(len(sent), 'file')} to {name}.")
