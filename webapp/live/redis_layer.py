"""The channel layer of a server that is several processes.

Sockets join groups in their own process, and Redis carries each group's messages to all the others.
So sockets open and stay open while Redis is down, which they would not with channels_redis.
"""

import asyncio
import json
import logging
import os
from contextlib import suppress
from typing import Any

from django.conf import settings
from redis import RedisError
from redis.asyncio import Redis

from webapp.live.layer import LocalLayer

logger = logging.getLogger(__name__)

_MAX_UNSENT = 1000
_RETRY_SECONDS = 1.0


class RedisLayer(LocalLayer):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._own_name = os.urandom(8).hex()
        self._unsent: asyncio.Queue[str] = asyncio.Queue(_MAX_UNSENT)
        # Redis shares its topics between its numbered databases.
        self._topic = f"runyard.{settings.RUNYARD_COOKIE_SUFFIX}"

    async def group_send(self, group: str, message: dict[str, Any]) -> None:
        await super().group_send(group, message)
        with suppress(asyncio.QueueFull):  # it is only a hint
            self._unsent.put_nowait(json.dumps([self._own_name, group, message]))

    async def connect_processes(self) -> None:
        """Runs until it is cancelled."""
        is_down = False
        while True:
            redis = Redis.from_url(
                settings.RUNYARD_REDIS_URL, socket_connect_timeout=2, socket_keepalive=True
            )
            try:
                async with (
                    redis,
                    redis.pubsub(ignore_subscribe_messages=True) as subscription,
                    asyncio.TaskGroup() as both,
                ):
                    await subscription.subscribe(self._topic)
                    is_down = False
                    both.create_task(self._publish(redis))
                    both.create_task(self._deliver(subscription))
            except* (RedisError, OSError) as errors:
                if not is_down:
                    logger.warning(
                        "Redis does not answer, so pages update more slowly: %s", errors.exceptions[0]
                    )
                is_down = True
            await asyncio.sleep(_RETRY_SECONDS)

    async def _publish(self, redis: Redis) -> None:
        while True:
            together = redis.pipeline(transaction=False)
            together.publish(self._topic, await self._unsent.get())
            while not self._unsent.empty():
                together.publish(self._topic, self._unsent.get_nowait())
            await together.execute()

    async def _deliver(self, subscription: Any) -> None:
        while True:
            if published := await subscription.get_message(timeout=3):
                with suppress(ValueError, TypeError):
                    sender, group, message = json.loads(published["data"])
                    if sender != self._own_name:
                        await super().group_send(group, message)
