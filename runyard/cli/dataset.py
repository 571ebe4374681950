from runyard.cli.common import AsJson, Source, Team, connect, group, print_json, print_listing
from runyard.units import count_of, format_bytes

app = group("Read-only, versioned data for jobs.")


@app.command(epilog="Example: runyard dataset push wikitext ./wikitext-2")
def push(name: str, path: Source, team: Team = None, as_json: AsJson = False) -> None:
    """Store a file or folder as the dataset's next version."""
    version = connect().push_dataset(name, path, team=team)
    if as_json:
        print_json(version)
    else:
        contents = f"{count_of(version['files'], 'file')}, {format_bytes(version['size'])}"
        print(f"Stored {name}:{version['version']} ({contents}).")


@app.command("list", epilog="Example: runyard dataset list --json")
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
