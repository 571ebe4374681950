from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from runyard.cli import files
from runyard.cli.common import (
    AsJson,
    OnlyTeam,
    Row,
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

app = group("The model registry.")

Application = Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for, such as BERT.")]
Format = Annotated[str | None, typer.Option(metavar="TEXT", help="Such as safetensors or pt.")]
Framework = Annotated[str | None, typer.Option(metavar="TEXT", help="Such as pytorch.")]
Precision = Annotated[str | None, typer.Option(metavar="TEXT", help="Such as fp16.")]
Description = Annotated[str | None, typer.Option("--description", "--short-desc", metavar="TEXT")]


@app.command(
    epilog="Example: runyard model create bert --application BERT --framework pytorch --precision fp16"
)
def create(
    name: str,
    application: Application = None,
    format: Format = None,
    framework: Framework = None,
    precision: Precision = None,
    description: Description = None,
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """Create a model that has no version yet."""
    model = connect().create_model(
        name,
        application=application,
        format=format,
        framework=framework,
        precision=precision,
        description=description,
        team=team,
    )
    if as_json:
        print_json(model)
    else:
        made = files.full_name(model)
        print(f"Created the model {made}. Add to it with `runyard model upload-version {made} PATH`.")


@app.command(epilog="Example: runyard model update bert --precision bf16")
def update(
    name: str,
    application: Application = None,
    format: Format = None,
    framework: Framework = None,
    precision: Precision = None,
    description: Description = None,
    team: Team = None,
) -> None:
    """Change what is said of a model. Its versions never change."""
    connect().update_model(
        name,
        application=application,
        format=format,
        framework=framework,
        precision=precision,
        description=description,
        team=team,
    )
    print(f"Changed {name}.")


@app.command(
    "upload-version", epilog="Example: runyard model upload-version bert:1 --source ./pytorch_model.bin"
)
def upload_version(
    name: Annotated[str, typer.Argument(metavar="NAME[:VERSION]", help="Default: the next number.")],
    path: Annotated[
        Path | None, typer.Argument(exists=True, metavar="[PATH]", help="A file or folder.")
    ] = None,
    source: Annotated[Path | None, typer.Option(exists=True, help="The same as PATH.")] = None,
    job: Annotated[int | None, typer.Option(metavar="ID", help="The job that made it.")] = None,
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """Store a file or folder as a version. Run it again to resume."""
    given = path or source
    if given is None or (path and source):
        raise typer.BadParameter("Give the file or folder once, as PATH or with --source.")
    with progress_bar("Uploading") as progress:
        version = connect().upload_model_version(name, given, job=job, team=team, progress=progress)
    files.print_stored(name, version, as_json)


@app.command("list", epilog="Example: runyard model list --json")
def list_models(team: OnlyTeam = None, as_json: AsJson = False) -> None:
    """List models with their newest version."""
    print_listing(
        connect().models(team=team),
        {
            "NAME": lambda model: model["name"],
            "TEAM": lambda model: model["team"],
            "VERSION": files.newest(lambda version: version["version"]),
            "SIZE": files.newest(lambda version: format_bytes(version["size"])),
            "APPLICATION": lambda model: model["application"],
            "FRAMEWORK": lambda model: model["framework"],
            "PRECISION": lambda model: model["precision"],
        },
        as_json=as_json,
        empty="No models. Make one with `runyard model create NAME`.",
    )


@app.command(epilog="Example: runyard model info bert:2")
def info(
    name: Annotated[str, typer.Argument(metavar="NAME[:VERSION]")], team: Team = None, as_json: AsJson = False
) -> None:
    """Show a model and its versions, or one version with its job, commit, datasets and metrics."""
    client = connect()
    found = client.model_version(name, team=team) if ":" in name else client.model(name, team=team)
    if as_json:
        print_json(found)
    elif ":" in name:
        _print_version(name, found)
    else:
        details = ("application", "format", "framework", "precision", "description")
        owner = f"{found['owner']} ({found['team']})"
        print_facts([("Model", name), ("Owner", owner), *((key.capitalize(), found[key]) for key in details)])
        files.print_versions(found["versions"])


@app.command("files", epilog="Example: runyard model files bert:2")
def list_files(
    name: files.Versioned,
    path: files.Folder = "",
    recursive: files.Recursive = False,
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """List a version's files."""
    files.print_entries(connect().model_files(name, path=path, recursive=recursive, team=team), as_json)


@app.command(epilog="Example: runyard model jobs bert:2")
def jobs(name: files.Versioned, team: Team = None, as_json: AsJson = False) -> None:
    """List the jobs that mounted a version."""
    files.print_jobs(connect().model_jobs(name, team=team), as_json)


@app.command(epilog="Example: runyard model download bert:2 ./bert")
def download(
    name: files.Versioned, folder: files.Destination = Path(), path: files.Part = "", team: Team = None
) -> None:
    """Copy a version to this machine. Run it again to resume."""
    files.download(partial(connect().download_model, name, folder, path=path, team=team), folder)


@app.command(epilog="Example: runyard model delete bert:1")
def delete(name: files.VersionOrAll, team: Team = None, yes: Yes = False) -> None:
    """Delete a version, or a model with all its versions."""
    client = connect()
    files.delete(name, partial(client.model, team=team), client.delete_model, yes)


def _print_version(name: str, version: Row) -> None:
    print_facts(
        [
            ("Version", f"{name} ({files.contents(version)})"),
            ("From", version["origin"] or "an upload"),
            ("Job", version["job"]),
            ("Step", version["step"]),
            *(("Commit", _commit_and_place(each)) for each in version["commits"]),
            *(("Dataset", f"{each['name']}:{each['version']}") for each in version["datasets"]),
            *((series, f"{float(value):.6g}") for series, value in version["metrics"].items()),
        ]
    )


def _commit_and_place(source: Row) -> str:
    place = source.get("workspace") or source.get("repository") or "an uploaded folder"
    return f"{source['commit']} in {place}{', with uncommitted changes' if source.get('dirty') else ''}"
