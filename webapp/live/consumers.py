"""Each socket pulls from its own cursor when hinted, or after a while without a hint.

Nothing is queued for a client, so a slow one only falls behind, and a lost hint only delays it.
"""

import asyncio
import json
import logging
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.http import Http404

from jobs.accounts.models import User
from runyard.errors import SpecError
from webapp.live.publishing import ALL_JOBS, job_group
from webapp.live.streams import JobListStream, JobStream, Stream
from webapp.scopes import header, user_of

logger = logging.getLogger(__name__)

RECHECK_SECONDS = 2.0
# Hints that come faster than this are answered together.
PAUSE_SECONDS = 0.08
BAD_REQUEST, GONE, SERVER_ERROR = 4400, 4404, 4500


class StreamConsumer(AsyncWebsocketConsumer):
    group: str
    pump: asyncio.Task[None] | None = None

    def open_stream(self, user: User) -> Stream:
        raise NotImplementedError

    async def connect(self) -> None:
        self.hinted = asyncio.Event()
        self.recheck_at = 0.0
        try:
            stream = await database_sync_to_async(lambda: self.open_stream(self._user()))()
        except Http404:
            await self.close()
        except SpecError as error:
            await self.accept()
            await self.close(BAD_REQUEST, str(error))
        else:
            await self.accept()
            self.pump = asyncio.create_task(self._pump(stream))

    async def disconnect(self, code: int) -> None:
        if self.pump:
            self.pump.cancel()
            await self.channel_layer.group_discard(self.group, self.channel_name)

    async def hint(self, message: dict[str, Any]) -> None:
        if message["state"]:
            self.recheck_at = 0.0
        self.hinted.set()

    def _user(self) -> User:
        user = user_of(self.scope)
        if user is None:
            raise Http404
        return user

    async def _pump(self, stream: Stream) -> None:
        try:
            while not stream.ended:
                await self._send_news(stream)
                if not stream.behind and not stream.ended:
                    await asyncio.sleep(PAUSE_SECONDS)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self.hinted.wait(), RECHECK_SECONDS)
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

    async def _send_news(self, stream: Stream) -> None:
        self.hinted.clear()
        recheck = time.monotonic() >= self.recheck_at
        if recheck:
            self.recheck_at = time.monotonic() + RECHECK_SECONDS
            await self.channel_layer.group_add(self.group, self.channel_name)  # membership expires

        def read() -> list[str]:
            if recheck:
                stream.refresh(self._user())
            return [json.dumps(message, allow_nan=False) for message in stream.read()]

        for text in await database_sync_to_async(read, thread_sensitive=False)():
            await self.send(text)


class JobConsumer(StreamConsumer):
    def open_stream(self, user: User) -> Stream:
        job_id = self.scope["url_route"]["kwargs"]["job_id"]
        self.group = job_group(job_id)
        cursor = parse_qs(self.scope["query_string"].decode("latin-1")).get("cursor", ["0"])[-1]
        scheme = "https" if self.scope.get("scheme") == "wss" else "http"
        return JobStream(user, job_id, cursor, origin=f"{scheme}://{header(self.scope, b'host')}")


class JobListConsumer(StreamConsumer):
    group = ALL_JOBS

    def open_stream(self, user: User) -> Stream:
        return JobListStream()


class NoSuchSocket(AsyncWebsocketConsumer):
    async def connect(self) -> None:
        await self.close()
