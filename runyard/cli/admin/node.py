import sys
from typing import Annotated

import typer

from runyard.cli.common import AsJson, Yes, confirm, connect, group, local_time, print_listing

app = group("Add, drain and remove the machines that run jobs.")


@app.command("list", epilog="Example: runyard admin node list")
def list_nodes(as_json: AsJson = False) -> None:
    """List every node with its state."""
    columns = {
        "NAME": lambda node: node["name"],
        "CLUSTER": lambda node: node["cluster"],
        "STATE": lambda node: node["state"],
        "CPUS": lambda node: node["cpus"],
        "GPUS": lambda node: len(node["gpus"]),
        "ADDRESS": lambda node: node["address"],
        "HEARD": lambda node: local_time(node["heard_at"]),
    }
    print_listing(
        connect().fleet(), columns, as_json=as_json, empty="No nodes. Add one with `runyard admin node add`."
    )


@app.command(epilog="Example: runyard admin node add gpu-box-1 > gpu-box-1.token")
def add(
    name: str, cluster: Annotated[str | None, typer.Option(metavar="NAME", help="Made if it is new.")] = None
) -> None:
    """Add a node and print its token, which is not shown again."""
    client = connect()
    print(client.add_node(name, cluster=cluster)["token"])
    print(f"On that machine: runyard-server node --url {client.url} --token-file FILE", file=sys.stderr)


@app.command(epilog="Example: runyard admin node drain gpu-box-1")
def drain(name: str) -> None:
    """Let a node finish its jobs and take no more."""
    connect().drain_node(name)
    print(f"{name} finishes its jobs and takes no more.")


@app.command(epilog="Example: runyard admin node undrain gpu-box-1")
def undrain(name: str) -> None:
    """Let a drained node take jobs again."""
    connect().drain_node(name, False)
    print(f"{name} takes jobs again.")


@app.command(epilog="Example: runyard admin node token gpu-box-1 > gpu-box-1.token")
def token(name: str) -> None:
    """Revoke a node's token and print a new one."""
    print(connect().replace_node_token(name))


@app.command(epilog="Example: runyard admin node remove gpu-box-1")
def remove(name: str, yes: Yes = False) -> None:
    """Revoke a node's token for good. The jobs on it count as lost."""
    confirm(f"Remove {name} for good? The jobs on it count as lost.", yes)
    connect().remove_node(name)
    print(f"Removed {name}.")
