"""Request bodies. Django would write a whole one to disk before it looks at who sent it.

A PUT carries a file, and its view reads it as it arrives. Every other body is small.
"""

import asyncio
import concurrent.futures
import io
import json
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler

MAX_BODY_BYTES = 4 << 20
STALL_SECONDS = 60
# Enough that handing it from the event loop to the view's thread costs little.
_BATCH_BYTES = 3 << 20

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


@dataclass
class _Exchange:
    """Stands in for `receive`, which is all that Django passes to the methods that are overridden below."""

    scope: Message
    receive: Receive
    send: Send
    received: int = 0

    async def __call__(self) -> Any:
        message = await self.receive()
        self.received += len(message.get("body", b""))
        if self.received <= MAX_BODY_BYTES:
            return message
        detail = json.dumps({"detail": f"A request may be at most {MAX_BODY_BYTES >> 20} MiB."})
        headers = [(b"content-type", b"application/json")]
        await self.send({"type": "http.response.start", "status": 413, "headers": headers})
        await self.send({"type": "http.response.body", "body": detail.encode()})
        raise RequestAborted


class Handler(ASGIHandler):
    chunk_size = 1 << 20

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        await super().handle(scope, _Exchange(scope, receive, send), send)

    async def read_body(self, exchange: Any) -> Any:
        if exchange.scope["method"] == "PUT":
            return ArrivingBody(exchange.receive, asyncio.get_running_loop())
        return await super().read_body(exchange)

    async def listen_for_disconnect(self, exchange: Any) -> None:
        if exchange.scope["method"] == "PUT":
            await asyncio.Event().wait()  # the view hears of it when it reads
        await super().listen_for_disconnect(exchange)


class ArrivingBody(io.IOBase):
    """Read from the view's thread. Raises OSError, after all that did arrive, if the body was cut short."""

    def __init__(self, receive: Receive, loop: asyncio.AbstractEventLoop) -> None:
        self._receive, self._loop = receive, loop
        self._pieces: deque[bytes] = deque()
        self._taken = 0  # of the first piece
        self._coming: concurrent.futures.Future[tuple[list[bytes], str]] | None = None
        self._state = "arriving"

    def read(self, size: int | None = -1) -> bytes:
        """As from a socket: at least a byte unless the body has ended, but perhaps fewer than `size`."""
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(_BATCH_BYTES), b""))
        if not size or not (self._pieces or self._refill()):
            if size and self._state == "cut":
                raise ConnectionError("the connection was lost")
            return b""
        piece = self._pieces[0]
        part = piece[self._taken : self._taken + size]
        self._taken += len(part)
        if self._taken == len(piece):
            self._pieces.popleft()
            self._taken = 0
        return part

    def close(self) -> None:
        if self._coming and not self._loop.is_closed():
            self._coming.cancel()

    def _refill(self) -> bool:
        while not self._pieces and self._state == "arriving":
            try:
                pieces, self._state = (self._coming or self._ask()).result()
                self._pieces.extend(pieces)
                # The next batch arrives while the view writes this one.
                self._coming = self._ask() if self._state == "arriving" else None
            except concurrent.futures.CancelledError:  # the server is stopping
                self._state = "cut"
        return bool(self._pieces)

    def _ask(self) -> concurrent.futures.Future[tuple[list[bytes], str]]:
        if not self._loop.is_running():
            raise concurrent.futures.CancelledError
        return asyncio.run_coroutine_threadsafe(self._gather(), self._loop)

    async def _gather(self) -> tuple[list[bytes], str]:
        pieces: list[bytes] = []
        size = 0
        while size < _BATCH_BYTES:
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    message = await self._receive()
            except TimeoutError:
                return pieces, "cut"
            if message["type"] == "http.disconnect":
                return pieces, "cut"
            if piece := message.get("body"):
                pieces.append(piece)
                size += len(piece)
            if not message.get("more_body"):
                return pieces, "whole"
        return pieces, "arriving"
