"""The server, under this machine's localhost, where the origins of jobs' ports resolve.

Only bytes are carried. No token is added, so others on this machine gain nothing, and all checks still apply.
"""

import socket
import socketserver
import threading
from contextlib import suppress
from typing import Any, Self

import httpx

from runyard.client.connection import Json
from runyard.errors import RunyardError

_CONNECT_SECONDS = 10


class PortForward(socketserver.ThreadingTCPServer):
    """`urls` has a link for each port, which signs the browser in through the dashboard."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, server: tuple[str, int], dashboard: str, links: list[Json], local_port: int) -> None:
        try:
            super().__init__(("127.0.0.1", local_port), socketserver.BaseRequestHandler)
        except (OSError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or error
            raise RunyardError(f"Cannot listen on port {local_port}: {cause}. Choose another.") from None
        self._server = server
        start = {
            "port": self.server_address[1],
            "path": "/.runyard/start",
            "params": {"dashboard": dashboard},
        }
        self.urls: dict[int, str] = {link["port"]: str(httpx.URL(link["url"], **start)) for link in links}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError), socket.create_connection(self._server, _CONNECT_SECONDS) as server:
            server.settimeout(None)
            for end in (request, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=_carry, args=[request, server], daemon=True).start()
            _carry(server, request)


def _carry(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
