"""Run blocking work for the event loop on threads that keep their database connections.

Opening a connection takes longer than the few queries of a chart or a socket.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIHandler
from django.db import connection
from django.urls import get_script_prefix, set_script_prefix

Result = TypeVar("Result")


class ConnectedThreads:
    def __init__(self, count: int, name: str) -> None:
        self._executor, self._count = ThreadPoolExecutor(count, name), count
        self._unfinished: set[Future[Any]] = set()

    @property
    def are_busy(self) -> bool:
        return len(self._unfinished) >= self._count

    async def run(self, work: Callable[[], Result]) -> Result:
        # A thread cannot be stopped, so it still counts as busy once its caller has been cancelled.
        future = self._executor.submit(_guarded, work)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return await asyncio.wrap_future(future)


def _guarded(work: Callable[[], Result]) -> Result:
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
        is_quick = request.method == "GET" or request.path_info == "/api/v1/node/report/"
        if not is_quick or self._threads.are_busy:
            return await sync_to_async(self.get_response)(request)
        prefix = get_script_prefix()

        def respond() -> Any:
            set_script_prefix(prefix)
            return self.get_response(request)

        return await self._threads.run(respond)
