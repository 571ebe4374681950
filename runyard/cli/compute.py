"""What jobs can run on."""

from operator import itemgetter
from typing import Annotated

import typer

from runyard.cli.common import AsJson, Row, connect, group, print_json, print_listing
from runyard.units import format_bytes, format_price

clusters = group("Where jobs run.")
instances = group("The sizes that a job may ask for.")
images = group("The catalogue of container images.")

Cluster = Annotated[str | None, typer.Option(metavar="NAME", help="Needed only if there are several.")]


@clusters.command("list", epilog="Example: runyard cluster list --json")
def list_clusters(as_json: AsJson = False) -> None:
    """List clusters and their nodes, with what jobs hold of each."""
    found = connect().clusters()
    if as_json:
        print_json(found)
        return
    engines = [cluster | cluster["engine"] for cluster in found if cluster.get("engine")]
    print_listing(
        (
            node | {"cluster": cluster["name"], "open": cluster["allows_open_ports"]}
            for cluster in found
            for node in cluster["nodes"]
        ),
        {
            "CLUSTER": lambda node: node["cluster"],
            "NODE": lambda node: node["name"],
            "GPUS": lambda node: f"{node['gpus_used']} of {node['gpus']}" if node["gpus"] else "-",
            "CPUS": lambda node: f"{node['cpus_used']} of {node['cpus']}",
            "MEMORY": lambda node: (
                f"{format_bytes(node['memory_bytes_used'])} of {format_bytes(node['memory_bytes'])}"
            ),
            "SANDBOX": lambda node: node["isolation"],
            "IMAGES": lambda node: node["container_runtime"] or "-",
            "PORTS": _ports,
        },
        as_json=False,
        empty="No nodes.",
    )
    if engines:
        shown = {"CLUSTER": "name", "ENGINE": "executor", "STATE": "state", "GPUS HELD": "gpus_used"}
        shown |= {"CPUS HELD": "cpus_used", "WAITING": "waiting_jobs"}
        print()
        print_listing(
            engines, {title: itemgetter(key) for title, key in shown.items()}, as_json=False, empty=""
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
        (instance for instance in found if everything or (instance["offered"] and instance["total"] != 0)),
        {
            "NAME": lambda instance: instance["name"],
            "CLUSTER": lambda instance: instance["cluster"],
            "GPUS": lambda instance: (
                f"{instance['gpus']} x {instance['gpu_kind']}" if instance["gpus"] else "-"
            ),
            "CPUS": lambda instance: instance["cpus"],
            "MEMORY": lambda instance: format_bytes(instance["memory_bytes"]),
            "PER HOUR": _price,
            "FREE": _free,
        },
        as_json=as_json,
        empty="No instance type is on offer. An admin adds one with `runyard admin instance create`.",
    )


@images.command("list", epilog="Example: runyard image list --json")
def list_images(as_json: AsJson = False) -> None:
    """List the images that the admins suggest. `runyard job run --image` also takes any other."""
    print_listing(
        connect().images(),
        {
            "NAME": lambda image: image["name"],
            "TAGS": lambda image: ", ".join(image["tags"]),
            "DESCRIPTION": lambda image: image["description"],
        },
        as_json=as_json,
        empty="The catalogue is empty. An admin adds to it with `runyard admin image add`.",
    )


def _price(instance: Row) -> str:
    price = instance["hourly_price"]
    return "-" if price is None else format_price(price, instance["currency"])


def _ports(node: Row) -> str:
    if not node["own_network"]:
        return "open" if node["open"] else "refused"
    return f"isolated, {node['outbound'] or 'offline'}"


def _free(instance: Row) -> str:
    if not instance["offered"]:
        return "withdrawn"
    if instance["total"] is None:  # Slurm or Kubernetes decides
        return "-"
    return f"{instance['free']} of {instance['total']}" if instance["total"] else "no node fits"
