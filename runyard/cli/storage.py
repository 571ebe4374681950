"""Datasets, workspaces and results."""

from pathlib import Path
from typing import Annotated

import typer

from runyard.cli.common import AsJson, JobId, Team, connect, group, local_time, print_json, print_listing
from runyard.units import count_of, format_bytes

dataset_app = group("Read-only, versioned data for jobs.")
workspace_app = group("Read-write folders that outlast jobs.")
result_app = group("What jobs wrote.")

Source = Annotated[Path, typer.Argument(exists=True, help="A file or folder on this machine.")]


@dataset_app.command(epilog="Example: runyard dataset push wikitext ./wikitext-2")
def push(name: str, path: Source, team: Team = None, as_json: AsJson = False) -> None:
    """Store a file or folder as the dataset's next version."""
    version = connect().push_dataset(name, path, team=team)
    if as_json:
        print_json(version)
    else:
        contents = f"{count_of(version['files'], 'file')}, {format_bytes(version['size'])}"
        print(f"Stored {name}:{version['version']} ({contents}).")


@dataset_app.command("list", epilog="Example: runyard dataset list --json")
def list_datasets(as_json: AsJson = False) -> None:
    """List datasets with their newest version."""
    print_listing(
        connect().datasets(),
        {
            "NAME": lambda dataset: dataset["name"],
            "TEAM": lambda dataset: dataset["team"],
            "VERSION": lambda dataset: dataset["versions"][0]["version"],
            "FILES": lambda dataset: dataset["versions"][0]["files"],
            "SIZE": lambda dataset: format_bytes(dataset["versions"][0]["size"]),
        },
        as_json=as_json,
        empty="No datasets. Add one with `runyard dataset push NAME PATH`.",
    )


@workspace_app.command(epilog="Example: runyard workspace create bert")
def create(name: str, team: Team = None, as_json: AsJson = False) -> None:
    """Create an empty workspace, private to you."""
    workspace = connect().create_workspace(name, team=team)
    if as_json:
        print_json(workspace)
    else:
        print(f"Created the workspace {name}. Mount it with --workspace {name}:/workspace.")


@workspace_app.command("list", epilog="Example: runyard workspace list --json")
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


@workspace_app.command(epilog="Example: runyard workspace upload bert ./src")
def upload(name: str, path: Source, team: Team = None) -> None:
    """Copy a file, or a folder's contents, into a workspace. Files of the same name are replaced."""
    sent = connect().upload_to_workspace(name, path, team=team)
    print(f"Uploaded {count_of(len(sent), 'file')} to {name}.")


@result_app.command(epilog="Example: runyard result download 12 ./out --path model")
def download(
    job_id: JobId,
    folder: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False, help="Made if missing.")],
    path: Annotated[str, typer.Option(help="Only this file or folder of the results.")] = "",
) -> None:
    """Copy a job's results to this machine."""
    saved = connect().download_results(job_id, folder, path=path)
    size = format_bytes(sum(file.stat().st_size for file in saved))
    print(f"Downloaded {count_of(len(saved), 'file')} ({size}) to {folder}.")
