"""Celery on Redis, for the server and its nodes alike."""

import threading
from urllib.parse import urlsplit

from celery import Celery

from runyard.errors import RunyardError

# Of every worker and sender, so that none hangs on a Redis that has vanished, or gives up on it.
REDIS_OPTIONS = {
    "broker_transport_options": {
        "socket_connect_timeout": 2,
        "socket_timeout": 5,
        "max_retries": 0,
        "ack_emulation": False,  # a hint that is lost with its worker is not worth a second delivery
    },
    "broker_connection_retry_on_startup": True,
    "broker_connection_max_retries": None,
    "task_publish_retry": False,
    "worker_cancel_long_running_tasks_on_connection_loss": False,
}


def checked_redis_url(url: str) -> str:
    """Jobs share the node's network, so they may well reach Redis."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("redis", "rediss") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise RunyardError("RUNYARD_REDIS_URL must look like redis://:PASSWORD@HOST:6379/0.")
    if not parts.password:
        raise RunyardError(
            "RUNYARD_REDIS_URL has no password, and jobs may reach Redis. "
            "Set `requirepass` in Redis and write redis://:PASSWORD@HOST:6379/0."
        )
    # kombu would otherwise accept any certificate.
    if parts.scheme == "rediss" and "ssl_cert_reqs" not in parts.query:
        return f"{url}{'&' if parts.query else '?'}ssl_cert_reqs=required"
    return url


def start_worker(app: Celery, queues: list[str], pool: object, concurrency: int) -> None:
    worker = app.WorkController(
        hostname=f"{queues[0]}@localhost",
        queues=queues,
        pool=pool,
        concurrency=concurrency,
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
        use_eventloop=False,  # that loop is one to a process, and belongs on its main thread
    )
    threading.Thread(target=worker.start, name=queues[0], daemon=True).start()
