"""Each socket pulls from its own cursor when hinted, or after a while without a hint.

Only a few hints are kept for a client, so a slow one only falls behind, and a lost hint only delays it.
"""

import asyncio
import logging
import time
from collections import deque
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from channels.generic.websocket import AsyncWebsocketConsumer
from django.http import Http404

from jobs.accounts.models import User
from runyard.errors import SpecError
from webapp.live.publishing import ALL_JOBS, job_group
from webapp.live.rounds import Rounds
from webapp.live.streams import JobListStream, JobStream, Stream
from webapp.racing import first_of
from webapp.scopes import header, user_of
from webapp.threads import ConnectedThreads

logger = logging.getLogger(__name__)

# Hints that send a socket to the database or the log faster than this are answered together.
PAUSE_SECONDS = 0.08
KEPT_HINTS = 16
BAD_REQUEST, GONE, SERVER_ERROR = 4400, 4404, 4500

_readers = ConnectedThreads(4, "socket")
_rounds = Rounds()


class StreamConsumer(AsyncWebsocketConsumer):
    group: str
    pump: asyncio.Task[None] | None = None

    def open_stream(self, user: User) -> Stream:
        raise NotImplementedError

    async def connect(self) -> None:
        self.hinted = asyncio.Event()
        self.hinted_about: set[str] = set()
        self.relayed: deque[dict[str, Any]] = deque(maxlen=KEPT_HINTS)
        try:
            stream = await _readers.run(lambda: self.open_stream(self._user()))
        except Http404:
            await self.close()
        except SpecError as error:
            await self.accept()
            await self.close(BAD_REQUEST, str(error))
        else:
            await self.accept()
            await self.channel_layer.group_add(self.group, self.channel_name)
            self.pump = asyncio.create_task(self._serve(stream))

    async def disconnect(self, code: int) -> None:
        if self.pump:
            self.pump.cancel()
            await self.channel_layer.group_discard(self.group, self.channel_name)

    async def dispatch(self, message: dict[str, Any]) -> None:
        if message["type"] != "hint":
            await super().dispatch(message)  # which first goes to a thread, to close old connections
            return
        if message["about"] == "series":
            self.relayed.append(message)
        else:
            self.hinted_about.add(message["about"])
        self.hinted.set()

    async def send(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super().send(*args, **kwargs)
        except RuntimeError as error:  # uvicorn has closed the socket, as for a message that is too long
            raise ConnectionError from error

    def _user(self) -> User:
        user = user_of(self.scope)
        if user is None:
            raise Http404
        return user

    async def _serve(self, stream: Stream) -> None:
        try:
            await first_of(self._pump(stream), self._recheck(stream))
            code = 1000
        except Http404:
            code = GONE
        except OSError:
            return  # the client has left
        except Exception:
            logger.exception("The socket %s failed", self.scope["path"])
            code = SERVER_ERROR
        with suppress(OSError, RuntimeError):
            await self.close(code)

    async def _pump(self, stream: Stream) -> None:
        rest_until = 0.0
        while not stream.ended:
            self.hinted.clear()
            while self.relayed:
                for text in stream.relay(self.relayed.popleft()):
                    await self.send(text)
            stream.due |= self.hinted_about
            self.hinted_about.clear()
            if stream.due and time.monotonic() >= rest_until:
                for text in await _readers.run(lambda: list(stream.read())):
                    await self.send(text)
                rest_until = 0 if stream.due else time.monotonic() + PAUSE_SECONDS
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(rest_until - time.monotonic() if stream.due else None):
                    await self.hinted.wait()

    async def _recheck(self, stream: Stream) -> None:
        while sight := await _rounds.next(self.scope, stream.job_id):
            await self.channel_layer.group_add(self.group, self.channel_name)  # membership expires
            self.hinted_about |= stream.overdue(sight)
            self.hinted.set()
        raise Http404


class JobConsumer(StreamConsumer):
    def open_stream(self, user: User) -> Stream:
        job_id = self.scope["url_route"]["kwargs"]["job_id"]
        self.group = job_group(job_id)
        options = dict(parse_qsl(self.scope["query_string"].decode("latin-1")))
        scheme = "https" if self.scope.get("scheme") == "wss" else "http"
        return JobStream(user, job_id, options, origin=f"{scheme}://{header(self.scope, b'host')}")


class JobListConsumer(StreamConsumer):
    group = ALL_JOBS

    def open_stream(self, user: User) -> Stream:
        return JobListStream()


class NoSuchSocket(AsyncWebsocketConsumer):
    async def connect(self) -> None:
        await self.close()
