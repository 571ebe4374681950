"""The websocket of `job exec`, a relay to the job's door. docs/jobs/exec.md describes the messages.

It is plain ASGI, since a Channels consumer visits the database's thread for each message.
"""

import asyncio
import json
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from channels.db import database_sync_to_async
from django.core.exceptions import PermissionDenied
from pydantic import BaseModel, Field, ValidationError

from jobs.accounts.models import User
from jobs.runs.models import Job
from jobs.scheduler import entry
from runyard.errors import RunyardError
from training.supervisor import frames
from webapp.live.rounds import ROUND_SECONDS
from webapp.racing import first_of
from webapp.scopes import user_of

Message = dict[str, Any]
# The client closes, since what it sent to a closed socket could reset it and lose the last output.
_CLOSING_SECONDS = 60
_Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
_Size = Annotated[int, Field(ge=0, le=65535)]


class _Terminal(BaseModel):
    rows: _Size
    columns: _Size
    name: _Word = "xterm"


class _Start(BaseModel):
    type: Literal["start"]
    command: list[_Word] = []
    terminal: _Terminal | None = None
    replica: int = 0


async def exec_socket(
    scope: Mapping[str, Any],
    receive: Callable[[], Awaitable[Message]],
    send: Callable[[Message], Awaitable[None]],
) -> None:
    await receive()
    with suppress(OSError):  # the client has left
        await _Session(scope, receive, send).run()


class _Session:
    def __init__(
        self,
        scope: Mapping[str, Any],
        receive: Callable[[], Awaitable[Message]],
        send: Callable[[Message], Awaitable[None]],
    ) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._loop = asyncio.get_running_loop()
        self._unread = bytearray()
        self._client_left = False

    async def run(self) -> None:
        try:
            await database_sync_to_async(self._admitted)()
        except PermissionDenied:
            await self._send({"type": "websocket.close"})
            return
        await self._send({"type": "websocket.accept"})
        try:
            if (message := await self._hear()) is not None:
                await self._relay(_parse_start(message))
        except (RunyardError, PermissionDenied) as error:
            await self._say(type="error", message=str(error))
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                while await self._hear() is not None:
                    pass
        if not self._client_left:
            await self._send({"type": "websocket.close", "code": 1000})

    def _admitted(self) -> tuple[User, Job]:
        job_id = self._scope["url_route"]["kwargs"]["job_id"]
        user = user_of(self._scope)
        job = Job.objects.visible_to(user).filter(pk=job_id).first() if user else None
        if not (user and job and job.can_be_entered_by(user)):
            raise PermissionDenied(f"You may no longer run commands in job {job_id}.")
        return user, job

    async def _relay(self, start: _Start) -> None:
        with await database_sync_to_async(
            lambda: entry.enter(*self._admitted(), start.command, start.replica)
        )() as door:
            door.setblocking(False)
            request = {"exec": start.command, "terminal": start.terminal and start.terminal.model_dump()}
            await first_of(self._carry_in(door, request), self._carry_out(door), self._keep_checking())

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(ROUND_SECONDS)
            await database_sync_to_async(self._admitted, thread_sensitive=False)()

    async def _carry_in(self, door: socket.socket, request: Message) -> None:
        data = json.dumps(request).encode() + b"\n"
        while True:
            with suppress(OSError):  # the command has ended, and its last output is still to be read
                await self._loop.sock_sendall(door, data)
            if (message := await self._hear()) is None:
                return
            if isinstance(message, str):
                data = frames.frame(frames.CONTROL, message.encode())
            elif message[:1] == bytes([frames.STDIN]):
                data = frames.frame(frames.STDIN, message[1:])
            else:
                raise RunyardError("A binary message starts with the byte 0, for standard input.")

    async def _carry_out(self, door: socket.socket) -> None:
        while b"\n" not in self._unread:
            await self._fill(door)
        answer = json.loads(await self._take(door, self._unread.index(b"\n") + 1))
        if "error" in answer:
            await self._say(type="error", message=answer["error"], code=answer.get("code"))
            return
        await self._say(type="started")
        while True:
            channel, size = frames.HEADER.unpack(await self._take(door, frames.HEADER.size))
            payload = await self._take(door, size)
            if channel != frames.CONTROL:
                await self._send({"type": "websocket.send", "bytes": bytes([channel]) + payload})
                continue
            await self._say(**(message := json.loads(payload)))
            if message["type"] in ("exit", "error"):
                return

    async def _take(self, door: socket.socket, size: int) -> bytes:
        while len(self._unread) < size:
            await self._fill(door)
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    async def _fill(self, door: socket.socket) -> None:
        await asyncio.sleep(0)  # a socket that always has data would never let the other tasks run
        with suppress(OSError):
            if data := await self._loop.sock_recv(door, 1 << 18):
                self._unread += data
                return
        raise RunyardError("The job ended, and the command with it.")

    async def _hear(self) -> str | bytes | None:
        """None once the client has left."""
        if not self._client_left and (event := await self._receive())["type"] == "websocket.receive":
            return event["bytes"] if event.get("text") is None else event["text"]
        self._client_left = True
        return None

    async def _say(self, **fields: Any) -> None:
        if not self._client_left:
            await self._send({"type": "websocket.send", "text": json.dumps(fields)})


def _parse_start(message: str | bytes) -> _Start:
    try:
        return _Start.model_validate_json(message)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "it"
        raise RunyardError(f"The first message is not a valid `start`. In {place}: {fault['msg']}.") from None
