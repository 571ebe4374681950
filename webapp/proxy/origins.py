"""Each exposed port has an origin of its own, so that a browser keeps its pages apart from all others."""

import re
from dataclasses import dataclass

from django.conf import settings

from webapp.proxy.config import split_origin

LOCAL = "localhost"
# Paths under this are the proxy's own on every port's origin.
OWN_PATHS = "/.runyard/"
_HOST = re.compile(r"([0-9]{1,5})-([0-9]{1,18})\.(.+?)\.?(:[0-9]{1,5})?")


@dataclass(frozen=True)
class PortOrigin:
    job_id: int
    port: int
    scheme: str
    domain: str
    suffix: str  # the ":PORT" under which the server was reached, if any

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}"

    @property
    def host(self) -> str:
        return f"{self.port}-{self.job_id}.{self.domain}{self.suffix}"


def named_by(host: str) -> PortOrigin | None:
    """The origin that a Host header names."""
    match = _HOST.fullmatch(host.lower())
    if match is None or match[3] not in (LOCAL, settings.RUNYARD_PORTS_DOMAIN):
        return None
    port, job_id = int(match[1]), int(match[2])
    if match[3] == LOCAL:
        return PortOrigin(job_id, port, "http", LOCAL, "" if match[4] in (None, ":80") else match[4])
    return _under_domain(job_id, port)


def origin_of(job_id: int, port: int, dashboard: str) -> PortOrigin:
    """For someone who reached the dashboard at that origin, which may be the near end of a tunnel."""
    if settings.RUNYARD_PORTS_DOMAIN:
        return _under_domain(job_id, port)
    parts = split_origin(dashboard)
    suffix = parts[2] if parts and parts[0] == "http" else f":{settings.RUNYARD_LISTENING_PORT}"
    return PortOrigin(job_id, port, "http", LOCAL, suffix)


def open_from(dashboard: str) -> bool:
    """Whether the links work in a browser that reached the dashboard at that origin."""
    parts = split_origin(dashboard)
    host = parts[1] if parts else ""
    on_loopback = host in (LOCAL, "127.0.0.1", "[::1]", "0.0.0.0") or host.endswith(f".{LOCAL}")
    return on_loopback or bool(settings.RUNYARD_PORTS_DOMAIN)


def _under_domain(job_id: int, port: int) -> PortOrigin:
    parts = split_origin(settings.RUNYARD_PUBLIC_URL)
    assert parts, "the settings refuse a domain without it"
    return PortOrigin(job_id, port, parts[0], settings.RUNYARD_PORTS_DOMAIN, parts[2])
