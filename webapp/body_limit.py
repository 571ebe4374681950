"""Django writes a whole request body to disk before it looks at who sent it. This looks first."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from channels.db import database_sync_to_async

from webapp.scopes import header, user_of

MAX_BODY_BYTES = 4 << 20

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class BodyLimit:
    """Only a signed-in user's PUT, which carries a file, may be large."""

    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self.application = application

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        received, trusted = 0, False

        async def receive_within_limit() -> Message:
            nonlocal received, trusted
            message = await receive()
            received += len(message.get("body", b""))
            announced = int(header(scope, b"content-length") or 0)
            if trusted or max(received, announced) <= MAX_BODY_BYTES:
                return message
            if scope["method"] != "PUT":
                await _refuse(send, 413, f"A request may be at most {MAX_BODY_BYTES >> 20} MiB.")
            elif await database_sync_to_async(user_of, thread_sensitive=False)(scope):
                trusted = True
                return message
            else:
                await _refuse(send, 401, "Sign in, or send a valid API token.")
            return {"type": "http.disconnect"}  # Django then drops the request

        await self.application(scope, receive_within_limit, send)


async def _refuse(send: Send, status: int, detail: str) -> None:
    await send(
        {"type": "http.response.start", "status": status, "headers": [(b"content-type", b"application/json")]}
    )
    await send({"type": "http.response.body", "body": json.dumps({"detail": detail}).encode()})
