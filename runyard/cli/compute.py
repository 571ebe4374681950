"""What jobs can run on."""

from typing import Annotated

import typer

from runyard.cli.common import AsJson, Row, connect, group, print_json, print_listing
from runyard.units import format_bytes

clusters = group("Where jobs run.")
instances = group("The sizes that a job may ask for.")

Cluster = Annotated[str | None, typer.Option(metavar="NAME", help="Needed only if there are several.")]


@clusters.command("list", epilog="Example: runyard cluster list --json")
def list_clusters(as_json: AsJson = False) -> None:
    """List clusters and their nodes, with what jobs hold of each."""
    found = connect().clusters()
    if as_json:
        print_json(found)
        return
    print_listing(
        (node | {"cluster": cluster["name"]} for cluster in found for node in cluster["nodes"]),
        {
            "CLUSTER": lambda node: node["cluster"],
            "NODE": lambda node: node["name"],
            "GPUS": lambda node: f"{node['gpus_used']} of {node['gpus']}" if node["gpus"] else "-",
            "CPUS": lambda node: f"{node['cpus_used']} of {node['cpus']}",
            "MEMORY": lambda node: (
                f"{format_bytes(node['memory_bytes_used'])} of {format_bytes(node['memory_bytes'])}"
            ),
            "SANDBOX": lambda node: node["isolation"],
        },
        as_json=False,
        empty="No nodes.",
    )


@instances.command("list", epilog="Example: runyard instance list --all")
def list_instances(
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="Only this cluster's.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also those that no job can ask for.")] = False,
    as_json: AsJson = False,
) -> None:
    """List instance types, smallest first. Ask for one with `runyard job run --instance NAME`."""
    found = connect().instances(cluster=cluster)
    print_listing(
        (instance for instance in found if everything or (instance["offered"] and instance["total"])),
        {
            "NAME": lambda instance: instance["name"],
            "CLUSTER": lambda instance: instance["cluster"],
            "GPUS": lambda instance: (
                f"{instance['gpus']} x {instance['gpu_kind']}" if instance["gpus"] else "-"
            ),
            "CPUS": lambda instance: instance["cpus"],
            "MEMORY": lambda instance: format_bytes(instance["memory_bytes"]),
            "FREE": _free,
        },
        as_json=as_json,
        empty="No instance type is on offer. An admin adds one with `runyard admin instance create`.",
    )


def _free(instance: Row) -> str:
    if not instance["offered"]:
        return "withdrawn"
    return f"{instance['free']} of {instance['total']}" if instance["total"] else "no node fits"
