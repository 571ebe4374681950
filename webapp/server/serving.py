"""Run uvicorn, two Celery workers and the monitor side by side."""

import asyncio
import gc
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvicorn
from celery import Celery

from jobs.scheduler.monitor import Monitor
from webapp import celery
from webapp.live.publishing import Publisher
from webapp.proxy.protocol import ProxyProtocol
from webapp.server.long_tasks import DaemonPool

WORKER_THREADS = 4


def serve(listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Returns on SIGINT. Jobs are not touched: the next start picks them up."""
    config = uvicorn.Config(
        "webapp.asgi:application",
        http=ProxyProtocol,
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=2,
        ws_per_message_deflate=False,  # a message would be compressed anew for each socket
        ws_max_size=1 << 16,  # the dashboard's clients have little to say; a job's sockets bypass this
    )
    config.load()
    _shorten_pauses()
    _start_worker(celery.app, celery.app.conf.task_default_queue, "threads")
    _start_worker(celery.transfers_app(), celery.TRANSFER_QUEUE, DaemonPool)
    monitor = Monitor()
    monitor.start()
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(_serve_http(config, listener, on_ready))
    finally:
        monitor.close()


def _shorten_pauses() -> None:
    # A thread gives up the interpreter for each row and file, and by default then waits 5 ms for a busy one.
    sys.setswitchinterval(0.001)
    # A full collection stops every thread, and would go through all that has been imported.
    gc.freeze()
    gc.set_threshold(10_000)


async def _serve_http(config: uvicorn.Config, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    with Publisher(asyncio.get_running_loop()):
        on_ready()
        await uvicorn.Server(config).serve([listener])


def _start_worker(app: Celery, queue: str, pool: Any) -> None:
    worker = app.WorkController(
        hostname=f"{queue}@localhost",
        queues=[queue],
        pool=pool,
        concurrency=WORKER_THREADS,
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    threading.Thread(target=worker.start, name=queue, daemon=True).start()
