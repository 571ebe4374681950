"""The Celery pool for tasks that may take hours."""

import threading
from collections.abc import Callable
from typing import Any

from celery.concurrency.base import BasePool, apply_target


class DaemonPool(BasePool):
    """A daemon thread for each task, since Python waits at exit for those of Celery's own thread pool.

    The tasks limit their own number, and pick up after a stop where they were.
    """

    body_can_be_buffer = True
    signal_safe = False

    def on_apply(
        self,
        target: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        callback: Callable[..., Any],
        accept_callback: Callable[..., Any],
        **_: Any,
    ) -> None:
        arguments = (target, args, kwargs, callback, accept_callback)
        threading.Thread(target=apply_target, args=arguments, name="transfer", daemon=True).start()
