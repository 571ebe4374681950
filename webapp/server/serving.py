"""Run the parts of the server that this process has: uvicorn, Celery workers and the monitor."""

import asyncio
import gc
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import uvicorn
from channels.layers import get_channel_layer
from django.conf import settings
from django.db import DatabaseError, connection

from jobs.broker import start_worker
from jobs.compute.models import silence_allowed
from jobs.scheduler.monitor import Monitor
from webapp import celery
from webapp.live.publishing import Publisher
from webapp.proxy.protocol import ProxyProtocol
from webapp.server.long_tasks import DaemonPool

WORKER_THREADS = 4


def serve(
    listener: socket.socket | None,
    on_ready: Callable[[], None],
    *,
    schedules: bool = True,
    works: bool = True,
    more_queues: Sequence[str] = (),
    heartbeat: Callable[[], None] | None = None,
) -> None:
    """Returns on SIGINT. Jobs are not touched: the next start picks them up."""
    config = _web_config() if listener else None
    _shorten_pauses()
    if works:
        start_worker(
            celery.app, [celery.app.conf.task_default_queue, *more_queues], "threads", WORKER_THREADS
        )
        start_worker(celery.transfers_app(), [celery.TRANSFER_QUEUE], DaemonPool, WORKER_THREADS)
    if heartbeat:
        threading.Thread(target=_keep_beating, args=[heartbeat], name="heartbeat", daemon=True).start()
    monitor = Monitor() if schedules else None
    if monitor:
        monitor.start()
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(_run_loop(config, listener, on_ready))
    finally:
        if monitor:
            monitor.close()


def _web_config() -> uvicorn.Config:
    config = uvicorn.Config(
        "webapp.asgi:application",
        http=ProxyProtocol,
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=2,
        # Clients must drop an idle connection first (httpx after 5 s, nginx after 60), or a request is lost.
        timeout_keep_alive=75,
        ws_per_message_deflate=False,  # a message would be compressed anew for each socket
        ws_max_size=1 << 16,  # the dashboard's clients have little to say; a job's sockets bypass this
    )
    config.load()
    return config


def _shorten_pauses() -> None:
    # A thread gives up the interpreter for each row and file, and by default then waits 5 ms for a busy one.
    sys.setswitchinterval(0.001)
    # A full collection stops every thread, and would go through all that has been imported.
    gc.freeze()


def _keep_beating(heartbeat: Callable[[], None]) -> None:
    while True:
        try:
            heartbeat()
        except DatabaseError:  # an outage is to show as a gap
            connection.close()
        time.sleep(silence_allowed().total_seconds() / 4)


async def _run_loop(
    config: uvicorn.Config | None, listener: socket.socket | None, on_ready: Callable[[], None]
) -> None:
    loop = asyncio.get_running_loop()
    publisher = Publisher(loop)
    links = (
        [get_channel_layer().connect_processes, publisher.hear_other_processes]
        if settings.RUNYARD_REDIS_URL
        else []
    )
    tasks = [asyncio.create_task(link()) for link in links]
    try:
        with publisher:
            on_ready()
            if config and listener:
                await uvicorn.Server(config).serve([listener])
            else:
                loop.add_signal_handler(signal.SIGTERM, (told := asyncio.Event()).set)
                await told.wait()
    finally:
        for task in tasks:
            task.cancel()
