"""Run uvicorn, a Celery worker and the monitor side by side."""

import asyncio
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from jobs.scheduler.monitor import Monitor
from webapp.celery import app as celery_app
from webapp.live.publishing import Publisher

WORKER_THREADS = 4


def serve(listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Returns on SIGINT. Jobs are not touched: the next start picks them up."""
    config = uvicorn.Config(
        "webapp.asgi:application",
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=2,
        ws_max_size=1 << 16,  # clients have nothing to say
    )
    config.load()
    _start_worker()
    monitor = Monitor()
    monitor.start()
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(_serve_http(config, listener, on_ready))
    finally:
        monitor.close()


async def _serve_http(config: uvicorn.Config, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    with Publisher(asyncio.get_running_loop()):
        on_ready()
        await uvicorn.Server(config).serve([listener])


def _start_worker() -> None:
    worker = celery_app.WorkController(
        hostname="runyard@localhost",
        pool="threads",
        concurrency=WORKER_THREADS,
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    threading.Thread(target=worker.start, name="celery", daemon=True).start()
