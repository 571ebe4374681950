"""Request bodies. Django would write a whole one to disk before it looks at who sent it.

A PUT carries a file, and its view reads it as it arrives. Every other body is small.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestAborted

from webapp.arriving import ArrivingBody, Message, Receive
from webapp.threads import OneThreadHandler

MAX_BODY_BYTES: int = settings.DATA_UPLOAD_MAX_MEMORY_SIZE

Send = Callable[[Message], Awaitable[None]]


@dataclass
class _Exchange:
    """Stands in for `receive`, which is all that Django passes to the methods that are overridden below."""

    receive: Receive
    send: Send
    received: int = 0
    file: ArrivingBody | None = None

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


class Handler(OneThreadHandler):
    chunk_size = 1 << 20

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        exchange = _Exchange(receive, send)
        if scope["method"] == "PUT":
            exchange.file = ArrivingBody(scope, receive)
        try:
            await super().handle(scope, exchange, send)
        finally:
            if exchange.file:
                exchange.file.close()

    async def read_body(self, exchange: Any) -> Any:
        return exchange.file or await super().read_body(exchange)

    async def listen_for_disconnect(self, exchange: Any) -> None:
        if exchange.file:
            await asyncio.Event().wait()  # the view hears of it when it reads
        await super().listen_for_disconnect(exchange)
