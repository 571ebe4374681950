"""A job's exposed ports."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from runyard.cli.common import JobId, connect, outcome


def port_forward(
    job_id: JobId,
    local_port: Annotated[
        int, typer.Option(metavar="N", help="The port to use here; 0 for any free one.")
    ] = 0,
) -> None:
    """Open a job's ports when you reach the server by IP address or a plain host name."""
    client = connect()
    with client.forward_ports(job_id, local_port=local_port) as forward, suppress(KeyboardInterrupt):
        for port, url in forward.urls.items():
            print(f"Port {port}  {url}")
        print("Forwarding until the job ends. Ctrl-C stops this, and leaves the job running.", flush=True)
        print(f"Job {job_id}: {outcome(client.wait(job_id))}")


def port_facts(job: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from runyard.client.ports import is_under_localhost

    for link in job["ports"]:
        state = "answering" if link["answering"] else "no answer yet"
        yield f"Port {link['port']}", "closed" if job["ended_at"] else f"{link['url']}  ({state})"
    is_remote = urlsplit(job["url"]).hostname not in ("localhost", "127.0.0.1", "::1")
    if is_remote and not job["ended_at"] and any(map(is_under_localhost, job["ports"])):
        yield "To open", f"runyard job port-forward {job['id']}"
