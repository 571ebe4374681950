from typing import Annotated

import typer

from runyard.cli.common import connect, group

app = group("Change what a cluster allows.")


@app.command(epilog="Example: runyard admin cluster update local --allow-open-ports")
def update(
    name: str,
    open_ports: Annotated[
        bool,
        typer.Option(
            "--allow-open-ports/--refuse-open-ports",
            help="Whether a job that can get no network of its own may have ports, open to all.",
        ),
    ],
) -> None:
    """Change a cluster. Jobs that are running keep their ports."""
    cluster = connect().update_cluster(name, allows_open_ports=open_ports)
    print(f"{cluster['name']} {'allows' if cluster['allows_open_ports'] else 'refuses'} open ports.")
