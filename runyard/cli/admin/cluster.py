from enum import StrEnum
from operator import itemgetter
from typing import Annotated

import typer

from runyard.cli.common import AsJson, Yes, confirm, connect, group, print_facts, print_json, print_listing

app = group("Add clusters of Slurm and Kubernetes, and change what a cluster allows.")

Pairs = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="For Slurm or Kubernetes. An empty value is the default."
    ),
]


class Executor(StrEnum):
    SLURM = "slurm"
    KUBERNETES = "kubernetes"


def mapping_of(pairs: list[str] | None) -> dict[str, str]:
    if lone := [pair for pair in pairs or () if "=" not in pair]:
        raise typer.BadParameter(f"Write {lone[0]}=VALUE.", param_hint="--set")
    return dict(pair.partition("=")[::2] for pair in pairs or ())


@app.command(epilog="Example: runyard admin cluster add hpc slurm --set host=runyard@login.example.org")
def add(name: str, executor: Executor, settings: Pairs = None) -> None:
    """Add a cluster of Slurm or Kubernetes."""
    connect().add_engine(name, executor.value, mapping_of(settings))
    print(f"Added {name}. Next: `runyard admin cluster test {name}`, then `import` likewise.")


@app.command(epilog="Example: runyard admin cluster info hpc --json")
def info(name: str, as_json: AsJson = False) -> None:
    """Show the settings that differ from their defaults."""
    engine = connect().engine(name)
    if as_json:
        print_json(engine)
    else:
        print_facts(
            [("executor", engine["executor"]), ("drained", engine["drained"]), *engine["settings"].items()]
        )


@app.command(epilog="Example: runyard admin cluster test hpc")
def test(name: str, as_json: AsJson = False) -> None:
    """Test the connection to Slurm or Kubernetes. Exits with 1 if a check fails."""
    answer = connect().test_engine(name)
    columns = {"CHECK": itemgetter("name"), "OUTCOME": itemgetter("outcome"), "DETAIL": itemgetter("detail")}
    print_listing(answer["checks"], columns, as_json=as_json, empty="")
    raise typer.Exit(0 if answer["ok"] else 1)


@app.command("import", epilog="Example: runyard admin cluster import hpc --partition gpu")
def import_instances(
    name: str,
    partition: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one of Slurm's.")] = None,
) -> None:
    """Make instance types of the nodes that Slurm or Kubernetes lists."""
    made = [instance["name"] for instance in connect().import_instances(name, partition=partition)]
    print(f"Added {', '.join(made)}." if made else f"{name} has all of them already.")


@app.command(epilog="Example: runyard admin cluster update local --allow-open-ports")
def update(
    name: str,
    open_ports: Annotated[
        bool | None,
        typer.Option(
            "--allow-open-ports/--refuse-open-ports",
            help="Whether a job that can get no network of its own may have ports, open to all.",
        ),
    ] = None,
    settings: Pairs = None,
    drained: Annotated[
        bool | None, typer.Option("--drain/--undrain", help="Give Slurm or Kubernetes no more jobs.")
    ] = None,
) -> None:
    """Change a cluster. Jobs that are running keep their ports."""
    if open_ports is None and drained is None and not settings:
        raise typer.BadParameter("Give --allow-open-ports, --refuse-open-ports, --set, --drain or --undrain.")
    if settings or drained is not None:
        connect().update_engine(name, mapping_of(settings), drained=drained)
        print(f"Changed {name}.")
    if open_ports is not None:
        cluster = connect().update_cluster(name, allows_open_ports=open_ports)
        print(f"{cluster['name']} {'allows' if cluster['allows_open_ports'] else 'refuses'} open ports.")


@app.command(epilog="Example: runyard admin cluster delete hpc")
def delete(name: str, yes: Yes = False) -> None:
    """Delete a cluster of Slurm or Kubernetes that has had no job."""
    confirm(f"Delete the cluster {name} and its instance types?", yes)
    connect().delete_engine(name)
    print(f"Deleted {name}.")
