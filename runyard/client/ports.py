from typing import TYPE_CHECKING

import httpx

from runyard.client.connection import Json
from runyard.client.jobs import Jobs
from runyard.errors import RunyardError

if TYPE_CHECKING:
    from runyard.client.port_forward import PortForward


def is_under_localhost(link: Json) -> bool:
    return httpx.URL(link["url"]).host.endswith(".localhost")


class Ports(Jobs):
    def open_port(self, job_id: int, port: int) -> httpx.Client:
        """An httpx client for the app on a job's port. It needs no name under localhost to resolve."""
        links = self._links(job_id)
        link = next((one for one in links if one["port"] == port), None)
        if link is None:
            exposed = ", ".join(str(one["port"]) for one in links)
            raise RunyardError(f"Job {job_id} does not expose port {port}. Choose from: {exposed}.")
        token = self._http.headers["Authorization"].removeprefix("Bearer ")
        origin, server = httpx.URL(link["url"]), self._plain_address() if is_under_localhost(link) else None
        return httpx.Client(
            base_url=origin, timeout=self._http.timeout, transport=_PortTransport(origin, server, token)
        )

    def forward_ports(self, job_id: int, *, local_port: int = 0) -> "PortForward":
        """Make a job's links work in this machine's browser, for as long as the `with` block lasts."""
        from runyard.client.port_forward import PortForward

        links = self._links(job_id)
        if not is_under_localhost(links[0]):
            raise RunyardError(f"This server's links need no forwarding. Open {links[0]['url']}")
        return PortForward(self._plain_address(), self.url, links, local_port)

    def _links(self, job_id: int) -> list[Json]:
        job = self.job(job_id)
        if not job["ports"]:
            raise RunyardError(f"Job {job_id} exposes no port. Launch it with --port N.")
        if job["ended_at"]:
            raise RunyardError(f"Job {job_id} has ended, so its ports are closed.")
        return job["ports"]

    def _plain_address(self) -> tuple[str, int]:
        url = httpx.URL(self.url)
        if url.scheme != "http":
            raise RunyardError(
                "Behind a TLS proxy, ports need a domain. Ask an admin to set RUNYARD_PORTS_DOMAIN, "
                "or reach the server's own port with ssh -L."
            )
        return url.host, url.port or 80


class _PortTransport(httpx.HTTPTransport):
    """Adds the token here, so that it does not follow a job's redirect to another host."""

    def __init__(self, origin: httpx.URL, server: tuple[str, int] | None, token: str) -> None:
        super().__init__()
        self._origin, self._token = origin, token
        self._address = origin.copy_with(host=server[0], port=server[1]) if server else origin

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if (request.url.scheme, request.url.netloc) == (self._origin.scheme, self._origin.netloc):
            url = request.url.copy_with(host=self._address.host, port=self._address.port)
            request = httpx.Request(
                request.method,
                url,
                headers=request.headers,
                stream=request.stream,
                extensions=request.extensions,
            )
            request.headers["X-Runyard-Token"] = self._token  # Authorization stays free for the app's own
        return super().handle_request(request)
