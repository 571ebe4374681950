"""A request's body, read by the view's thread as it arrives.

Through the event loop every byte is copied three more times, which makes a large upload several times slower
than its disk. So the rest of a large body of known length is read from the socket itself, and the connection,
whose parser has then missed those bytes, is closed after the answer.
"""

import asyncio
import concurrent.futures
import io
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 60
BLOCK_BYTES = 1 << 20
# Below this, a new connection would cost more than the copies.
_WORTH_BORROWING_BYTES = 4 << 20
_LEND = "runyard.lend_socket"

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]


class LendingProtocol(HttpToolsProtocol):
    def on_message_begin(self) -> None:
        super().on_message_begin()
        scope: Any = self.scope
        if self.scheme == "http":  # a TLS socket would give the bytes encrypted
            scope[_LEND] = self._lend

    def _lend(self) -> socket.socket:
        self.flow.pause_reading()
        self.cycle.keep_alive = False
        return self.transport.get_extra_info("socket").dup()


class ArrivingBody(io.IOBase):
    """Raises OSError, after all that did arrive, if the body was cut short or stalled."""

    def __init__(self, scope: Message, receive: Receive) -> None:
        self._receive, self._lend = receive, scope.get(_LEND)
        self._loop = asyncio.get_running_loop()
        self._to_come = int(dict(scope["headers"]).get(b"content-length", 0))
        self._socket: socket.socket | None = None
        self._buffer = memoryview(b"")
        self._unread = io.BytesIO()
        self._whole = False

    def read(self, size: int | None = -1) -> bytes:
        """As from a socket: at least a byte unless the body has ended, but perhaps fewer than `size`."""
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(BLOCK_BYTES), b""))
        while not (part := self._unread.read(size)) and size and not self._whole:
            if self.closed:
                raise ConnectionError("the connection was lost")
            self._unread = io.BytesIO(self._from_socket(self._socket) if self._socket else self._from_loop())
        return part

    def close(self) -> None:
        """Also wakes a thread that waits for the sender."""
        super().close()
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RD)
            self._socket.close()

    def _from_socket(self, sender: socket.socket) -> bytes:
        wanted, filled = min(self._to_come, BLOCK_BYTES), 0
        with suppress(OSError):
            while filled < wanted and (count := sender.recv_into(self._buffer[filled:wanted])):
                filled += count
        if filled < wanted:
            self.close()
        self._to_come -= filled
        self._whole = not self._to_come
        return bytes(self._buffer[:filled])

    def _from_loop(self) -> bytes:
        try:
            return asyncio.run_coroutine_threadsafe(self._next_message(), self._loop).result()
        except (concurrent.futures.CancelledError, RuntimeError):
            raise ConnectionError("the server is stopping") from None

    async def _next_message(self) -> bytes:
        async with asyncio.timeout(STALL_SECONDS):
            message = await self._receive()
        if message["type"] == "http.disconnect":
            raise ConnectionError("the connection was lost")
        body = message.get("body", b"")
        self._to_come -= len(body)
        self._whole = not message.get("more_body")
        # In the same turn of the loop, so that the parser holds nothing that we have not been given.
        if self._lend and self._to_come > _WORTH_BORROWING_BYTES:
            self._socket, self._buffer = self._lend(), memoryview(bytearray(BLOCK_BYTES))
            self._socket.settimeout(STALL_SECONDS)
        return body
