from typing import Annotated

import typer

from runyard.cli.admin.cluster import Pairs, mapping_of
from runyard.cli.common import Row, Yes, confirm, connect, group
from runyard.cli.compute import Cluster
from runyard.units import count_of, format_bytes, format_price

app = group("Change what jobs may ask for. `runyard instance list --all` shows it.")

Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="As in 8GiB.")]
Gpus = Annotated[int | None, typer.Option(min=0, metavar="N", help="How many GPUs.")]
GpuKind = Annotated[str | None, typer.Option(metavar="KIND", help="As in h100.80g, if there are several.")]


@app.command(epilog="Example: runyard admin instance create cpu.2.large --cpus 2 --memory 12GiB")
def create(
    name: str,
    cpus: Annotated[int, typer.Option(min=1, metavar="N", help="How many CPUs.")],
    memory: Memory = None,
    gpus: Gpus = None,
    gpu_kind: GpuKind = None,
    cluster: Cluster = None,
    options: Pairs = None,
) -> None:
    """Add an instance type. Without --memory it gets its CPUs' share."""
    instance = connect().create_instance(
        name,
        cpus=cpus,
        memory=memory,
        gpus=gpus,
        gpu_kind=gpu_kind,
        cluster=cluster,
        options=mapping_of(options),
    )
    print(f"Created {_describe(instance)}.")


@app.command(epilog="Example: runyard admin instance update cpu.2 --memory 6GiB")
def update(
    name: str,
    cpus: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many CPUs.")] = None,
    memory: Memory = None,
    gpus: Gpus = None,
    gpu_kind: GpuKind = None,
    reset: Annotated[bool, typer.Option("--reset", help="Follow the hardware again.")] = False,
    cluster: Cluster = None,
    options: Pairs = None,
) -> None:
    """Change an instance type's size. Running jobs keep what they hold."""
    if not (reset or options) and {cpus, memory, gpus, gpu_kind} == {None}:
        raise typer.BadParameter("Give --cpus, --memory, --gpus, --gpu-kind, --set or --reset.")
    instance = connect().update_instance(
        name,
        cpus=cpus,
        memory=memory,
        gpus=gpus,
        gpu_kind=gpu_kind,
        reset=reset,
        cluster=cluster,
        options=mapping_of(options),
    )
    print(f"Changed {_describe(instance)}.")


@app.command(epilog="Example: runyard admin instance price h100.80g.1 2.50")
def price(
    name: str,
    amount: Annotated[str | None, typer.Argument(metavar="[AMOUNT]", help="For one hour.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Leave it without a price.")] = False,
    cluster: Cluster = None,
) -> None:
    """Set an instance type's hourly price. Jobs keep the one at which they were submitted."""
    if clear == bool(amount and amount.strip()):
        raise typer.BadParameter("Give an amount or --clear.")
    instance = connect().set_instance_price(name, amount, cluster=cluster)
    if clear:
        print(f"{name} has no price.")
    else:
        print(f"{name} costs {format_price(instance['hourly_price'], instance['currency'])} an hour.")


@app.command(epilog="Example: runyard admin instance offer cpu.4")
def offer(name: str, cluster: Cluster = None) -> None:
    """Let new jobs ask for an instance type again."""
    connect().update_instance(name, offered=True, cluster=cluster)
    print(f"{name} is on offer.")


@app.command(epilog="Example: runyard admin instance withdraw cpu.4")
def withdraw(name: str, cluster: Cluster = None) -> None:
    """Refuse an instance type to new jobs. Queued and running ones go on."""
    connect().update_instance(name, offered=False, cluster=cluster)
    print(f"{name} is withdrawn.")


@app.command(epilog="Example: runyard admin instance delete cpu.2.large")
def delete(name: str, cluster: Cluster = None, yes: Yes = False) -> None:
    """Delete a custom instance type that no job has used."""
    confirm(f"Delete the instance type {name}?", yes)
    connect().delete_instance(name, cluster=cluster)
    print(f"Deleted {name}.")


def _describe(instance: Row) -> str:
    gpus = f"{count_of(instance['gpus'], 'GPU')}, " if instance["gpus"] else ""
    return (
        f"{instance['name']}: {gpus}{count_of(instance['cpus'], 'CPU')}, "
        f"{format_bytes(instance['memory_bytes'])} of memory"
    )
