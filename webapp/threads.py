"""Run blocking work for the event loop on threads that keep their database connections.

Opening a connection takes longer than the few queries of a chart or a socket.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIHandler
from django.db import connection

Result = TypeVar("Result")


class ConnectedThreads:
    def __init__(self, count: int, name: str) -> None:
        self._run = sync_to_async(_guarded, thread_sensitive=False, executor=ThreadPoolExecutor(count, name))
        self._count = count
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def are_busy(self) -> bool:
        return len(self._tasks) >= self._count

    async def run(self, work: Callable[[], Result]) -> Result:
        task: asyncio.Task[Any] = asyncio.create_task(self._run(work))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        # A thread cannot be stopped, so it counts as busy after its caller has been cancelled.
        return await asyncio.shield(task)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # or asyncio would log one that no caller was left to hear


def _guarded(work: Callable[[], Any]) -> Any:
    try:
        return work()
    finally:
        if connection.errors_occurred:
            connection.close()


class OneThreadHandler(ASGIHandler):
    """Django's own goes to a thread and back for each middleware, which takes longer than most views."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        self._threads = ConnectedThreads(4, "request")

    async def run_get_response(self, request: Any) -> Any:
        # No request waits for a thread, since some take minutes: the others get one of their own.
        if request.method != "GET" or self._threads.are_busy:
            return await sync_to_async(self.get_response)(request)
        return await self._threads.run(lambda: self.get_response(request))
