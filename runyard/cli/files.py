"""Options and output of the commands that list, preview and download files."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from runyard.cli.common import Row, confirm, local_time, outcome, print_json, print_listing
from runyard.cli.progress import progress_bar
from runyard.units import count_of, format_bytes

Destination = Annotated[Path, typer.Argument(metavar="[DIR]", file_okay=False, help="Made if missing.")]
Part = Annotated[str, typer.Option("--path", "--file", metavar="PATH", help="Only this file or folder.")]
Folder = Annotated[str, typer.Argument(metavar="[PATH]", help="The folder to list.", show_default=False)]
File = Annotated[str, typer.Argument(metavar="PATH", help="The file to read.")]
Recursive = Annotated[bool, typer.Option("--recursive", "-r", help="All files, in folders too.")]
Rows = Annotated[int, typer.Option(min=1, max=1000, help="How many rows.")]
Versioned = Annotated[str, typer.Argument(metavar="NAME[:VERSION]", help="Default: the newest version.")]
VersionOrAll = Annotated[str, typer.Argument(metavar="NAME[:VERSION]", help="Default: all versions.")]


def full_name(row: Row) -> str:
    return f"{row['team']}/{row['name']}"


def delete(reference: str, find: Callable[[str], Row], remove: Callable[[str], None], yes: bool) -> None:
    """A version, or all of a dataset or model. The question and the answer name its team."""
    name, colon, number = reference.partition(":")
    doomed = full_name(find(name)) + colon + number
    confirm(f"Delete {doomed}{'' if colon else ' with all its versions'} for good?", yes)
    remove(doomed)
    print(f"Deleted {doomed}.")


def contents(version: Row) -> str:
    return f"{count_of(version['files'], 'file')}, {format_bytes(version['size'])}"


def newest(column: Callable[[Row], Any]) -> Callable[[Row], Any]:
    return lambda row: column(row["versions"][0]) if row["versions"] else "-"


def print_stored(name: str, version: Row, as_json: bool) -> None:
    if as_json:
        print_json(version)
    else:
        stored = f"{name.rpartition('/')[2].partition(':')[0]}:{version['version']}"
        print(f"Stored {stored} ({contents(version)}) in the team {version['team']}.")


def print_versions(versions: Iterable[Row]) -> None:
    print()
    columns: dict[str, Callable[[Row], Any]] = {
        "VERSION": lambda version: version["version"],
        "CONTENTS": contents,
        "ADDED": lambda version: local_time(version["created_at"]),
        "BY": lambda version: version["owner"],
        "FROM": lambda version: version["origin"] or "an upload",
    }
    print_listing(versions, columns, as_json=False, empty="It has no version.")


def print_entries(entries: Iterable[Row], as_json: bool) -> None:
    columns: dict[str, Callable[[Row], Any]] = {
        "PATH": lambda entry: entry["path"] + ("/" if entry["kind"] == "folder" else ""),
        "SIZE": lambda entry: format_bytes(entry["size"]) if entry["kind"] == "file" else "-",
        "CHANGED": lambda entry: local_time(entry["modified_at"]),
    }
    print_listing(entries, columns, as_json=as_json, empty="No files.")


def print_jobs(jobs: Iterable[Row], as_json: bool) -> None:
    columns: dict[str, Callable[[Row], Any]] = {
        "ID": lambda job: job["id"],
        "NAME": lambda job: job["name"],
        "STATE": outcome,
        "OWNER": lambda job: job["owner"],
        "SUBMITTED": lambda job: local_time(job["created_at"]),
    }
    print_listing(jobs, columns, as_json=as_json, empty="No job has mounted it.")


def print_preview(preview: Row, as_json: bool) -> None:
    if as_json:
        print_json(preview)
        return
    # Spaces keep two columns of one name apart.
    names = [
        name + " " * preview["columns"][:index].count(name) for index, name in enumerate(preview["columns"])
    ]
    rows = [dict(zip(names, row, strict=False)) for row in preview["rows"]]
    print_listing(rows, {name: _cell(name) for name in names}, as_json=False, empty="No rows to show.")
    if preview["note"]:
        print(preview["note"])


def download(fetch: Callable[..., list[Path]], folder: Path) -> None:
    """`fetch` is a download method of the client, lacking only `progress`."""
    with progress_bar("Downloading") as progress:
        saved = fetch(progress=progress)
    size = format_bytes(sum(file.stat().st_size for file in saved))
    print(f"Downloaded {count_of(len(saved), 'file')} ({size}) to {saved[0] if len(saved) == 1 else folder}.")


def _cell(name: str) -> Callable[[Row], Any]:
    return lambda row: row.get(name, "")
