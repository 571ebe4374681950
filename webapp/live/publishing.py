"""Pass the control plane's hints to the channel layer."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.dispatch import Signal

from jobs import hints
from jobs.telemetry.news import News
from webapp.live import messages

ALL_JOBS = "jobs"
# What other processes of the server need to hear.
PROCESSES = "processes"
_SHARED = {"state": hints.state_changed, "watched": hints.watched}
# More than this is left for each socket to fetch at its own pace.
MAX_RELAYED_POINTS = 1000


def job_group(job_id: int) -> str:
    return f"job.{job_id}"


class Publisher:
    """Hints come from any thread, but the in-memory layer is safe only on the server's event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self._name = loop, os.urandom(8).hex()
        self._watched = hints.WatchedJobs()
        self._receivers: dict[Signal, Callable[..., None]] = {
            hints.state_changed: self._state_changed,
            hints.output_arrived: self._output_arrived,
            hints.news_arrived: self._news_arrived,
            hints.watched: self._note_watched,
        }

    def __enter__(self) -> None:
        for signal, receiver in self._receivers.items():
            signal.connect(receiver)

    def __exit__(self, *_: object) -> None:
        for signal, receiver in self._receivers.items():
            signal.disconnect(receiver)

    async def hear_other_processes(self) -> None:
        """Repeats their signals here, for the monitor. Runs until it is cancelled."""
        layer = get_channel_layer()
        channel = await layer.new_channel()
        while True:
            await layer.group_add(PROCESSES, channel)  # membership expires
            with suppress(TimeoutError):
                hint = await asyncio.wait_for(layer.receive(channel), 60)
                if hint["process"] != self._name:
                    _SHARED[hint["about"]].send(self, job_id=hint["job"])

    def _share(self, about: str, job_id: int) -> None:
        if settings.RUNYARD_REDIS_URL:
            self._send(PROCESSES, about=about, job=job_id, process=self._name)

    def _note_watched(self, sender: object, job_id: int, **_: Any) -> None:
        self._watched.note(job_id)
        if sender is not self:
            self._share("watched", job_id)

    def _state_changed(self, sender: object, job_id: int, **_: Any) -> None:
        self._watched.forget_old()
        if sender is self:
            return
        self._share("state", job_id)
        self._send(job_group(job_id), about="state")
        self._send(ALL_JOBS, about="state")

    def _output_arrived(self, job_id: int, **_: Any) -> None:
        self._send(job_group(job_id), about="logs")

    def _news_arrived(self, job_id: int, news: News, **_: Any) -> None:
        """The hint carries the messages, so that sockets which are up to date need not ask the database."""
        is_small = sum(len(reading.points) for reading in news.readings) <= MAX_RELAYED_POINTS
        texts = messages.of_news(news) if is_small and job_id in self._watched else None
        self._send(job_group(job_id), about="series", after=news.after, last=news.last, messages=texts)

    def _send(self, group: str, **hint: Any) -> None:
        sending = get_channel_layer().group_send(group, {"type": "hint", **hint})
        asyncio.run_coroutine_threadsafe(sending, self.loop)
