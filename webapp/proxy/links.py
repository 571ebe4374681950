"""A job's ports as pages and the API list them."""

from typing import TypedDict

from jobs.runs.models import Job, State
from webapp.proxy.origins import origin_of


class PortLink(TypedDict):
    port: int
    url: str
    answering: bool


def port_links(job: Job, dashboard: str) -> list[PortLink]:
    """`dashboard` is the scheme and host under which the client reached the server."""
    ports = job.spec.get("ports", ())
    replica = job.replica() if ports and job.state == State.RUNNING else None
    answering = replica.answering if replica else ()
    return [
        {"port": port, "url": f"{origin_of(job.pk, port, dashboard)}/", "answering": port in answering}
        for port in ports
    ]
