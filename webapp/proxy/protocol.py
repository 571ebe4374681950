"""What the proxy needs of a visitor's connection beyond ASGI.

A websocket to a job arrives as an ordinary request, and once the job agrees to it, only bytes are carried.
Subprotocols, compression, close codes and messages of any size thus pass unread, in bounded memory.
"""

import asyncio
import socket
from typing import Any

from webapp.arriving import LendingProtocol
from webapp.proxy import origins
from webapp.scopes import header

CONNECTION = "runyard.connection"


class ProxyProtocol(LendingProtocol):
    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        scope: Any = self.scope
        scope[CONNECTION] = Connection(self)

    def shutdown(self) -> None:
        """A job's stream may never end, so a server that stops does not wait for it."""
        if self.scope and self._is_for_a_job():
            self.transport.abort()
        else:
            super().shutdown()

    def _should_upgrade(self) -> bool:
        return super()._should_upgrade() and not self._is_for_a_job()

    def _unsupported_upgrade_warning(self) -> None:
        if not self._is_for_a_job():
            super()._unsupported_upgrade_warning()

    def _is_for_a_job(self) -> bool:
        return origins.named_by(header(self.scope, b"host")) is not None


class Connection:
    def __init__(self, protocol: ProxyProtocol) -> None:
        self._protocol, self._cycle = protocol, protocol.cycle

    def end_unless_answered(self) -> None:
        """The only way to tell a client that an answer is incomplete."""
        if not self._cycle.response_complete:
            self._cycle.disconnected = True
            self._protocol.transport.close()

    def take_over(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        transport, connections = self._protocol.transport, self._protocol.connections
        if transport.is_closing():
            raise ConnectionError("the visitor has left")
        # Nothing else would notice a laptop that left the network.
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        reader = asyncio.StreamReader(limit=1 << 18)
        successor = _Tunnel(reader, transport, connections)
        connections.discard(self._protocol)
        transport.set_protocol(successor)
        successor.connection_made(transport)
        transport.resume_reading()
        return reader, asyncio.StreamWriter(transport, successor, reader, asyncio.get_running_loop())


class _Tunnel(asyncio.StreamReaderProtocol):
    """Stays among uvicorn's connections, so that a server that stops ends it."""

    def __init__(self, reader: asyncio.StreamReader, transport: asyncio.Transport, others: set[Any]) -> None:
        super().__init__(reader)
        self._visitor, self._others = transport, others
        others.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._others.discard(self)
        super().connection_lost(exc)

    def shutdown(self) -> None:
        self._visitor.abort()
