from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from runyard.cli import files
from runyard.cli.common import (
    AsJson,
    OnlyTeam,
    Source,
    Team,
    Yes,
    connect,
    group,
    print_facts,
    print_json,
    print_listing,
)
from runyard.cli.progress import progress_bar
from runyard.units import format_bytes

app = group("Read-only, versioned data for jobs.")


@app.command(epilog="Example: runyard dataset push wikitext ./wikitext-2")
def push(
    name: str,
    path: Source,
    unpack: Annotated[bool, typer.Option(help="Store what a zip or tar holds, not the archive.")] = True,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of an archive's names, such as cp932.")
    ] = None,
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """Store a file, folder, zip or tar as the dataset's next version. Run it again to resume."""
    with progress_bar("Pushing") as progress:
        version = connect().push_dataset(
            name, path, team=team, unpack=unpack, encoding=encoding, progress=progress
        )
    files.print_stored(name, version, as_json)


@app.command(epilog="Example: runyard dataset register imagenet /srv/data/imagenet")
def register(
    name: str,
    path: Annotated[str, typer.Argument(help="A folder on the server, under RUNYARD_DATASET_ROOTS.")],
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """Make a folder of the server the next version, without a copy. For the server's admins."""
    files.print_stored(name, connect().register_folder(name, path, team=team), as_json)


@app.command("list", epilog="Example: runyard dataset list --json")
def list_datasets(team: OnlyTeam = None, as_json: AsJson = False) -> None:
    """List datasets with their newest version."""
    print_listing(
        connect().datasets(team=team),
        {
            "NAME": lambda dataset: dataset["name"],
            "TEAM": lambda dataset: dataset["team"],
            "VERSION": files.newest(lambda version: version["version"]),
            "FILES": files.newest(lambda version: version["files"]),
            "SIZE": files.newest(lambda version: format_bytes(version["size"])),
        },
        as_json=as_json,
        empty="No datasets. Add one with `runyard dataset push NAME PATH`.",
    )


@app.command(epilog="Example: runyard dataset info wikitext")
def info(name: str, team: Team = None, as_json: AsJson = False) -> None:
    """Show a dataset and its versions."""
    client = connect()
    dataset = client.dataset(name.partition(":")[0], team=team)
    if ":" in name:
        dataset["versions"] = [client.dataset_version(name, team=team)]
    if as_json:
        print_json(dataset)
        return
    owner = f"{dataset['owner']} ({dataset['team']})"
    print_facts([("Dataset", dataset["name"]), ("Owner", owner), ("Description", dataset["description"])])
    files.print_versions(dataset["versions"])


@app.command(epilog='Example: runyard dataset update wikitext --description "Raw, with the test split"')
def update(name: str, description: Annotated[str, typer.Option(metavar="TEXT")], team: Team = None) -> None:
    """Change a dataset's description."""
    connect().update_dataset(name, description=description, team=team)
    print(f"Changed {name}.")


@app.command("files", epilog="Example: runyard dataset files wikitext:2 --recursive")
def list_files(
    name: files.Versioned,
    path: files.Folder = "",
    recursive: files.Recursive = False,
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """List a version's files."""
    files.print_entries(connect().dataset_files(name, path=path, recursive=recursive, team=team), as_json)


@app.command(epilog="Example: runyard dataset preview glue sst2/train.tsv --rows 5")
def preview(
    name: files.Versioned, path: files.File, rows: files.Rows = 20, team: Team = None, as_json: AsJson = False
) -> None:
    """Show the first rows of a file."""
    files.print_preview(connect().preview_dataset(name, path, rows=rows, team=team), as_json)


@app.command(epilog="Example: runyard dataset jobs wikitext:2")
def jobs(name: files.Versioned, team: Team = None, as_json: AsJson = False) -> None:
    """List the jobs that used a version."""
    files.print_jobs(connect().dataset_jobs(name, team=team), as_json)


@app.command(epilog="Example: runyard dataset download wikitext:2 ./data")
def download(
    name: files.Versioned, folder: files.Destination = Path(), path: files.Part = "", team: Team = None
) -> None:
    """Copy a version to this machine. Run it again to resume."""
    files.download(partial(connect().download_dataset, name, folder, path=path, team=team), folder)


@app.command(epilog="Example: runyard dataset delete wikitext:1")
def delete(name: files.VersionOrAll, team: Team = None, yes: Yes = False) -> None:
    """Delete a version, or a dataset with all its versions."""
    client = connect()
    files.delete(name, partial(client.dataset, team=team), client.delete_dataset, yes)
