"""The node's Celery worker. A message only wakes the agent, so a doubled or forged one starts nothing."""

import threading
from collections.abc import Iterable

from celery import Celery

from jobs.broker import REDIS_OPTIONS, start_worker


def listen(redis_url: str, queue: str, tasks: Iterable[str], rung: threading.Event) -> None:
    app = Celery("runyard-node", broker=redis_url, fixups=[])
    app.conf.update(
        REDIS_OPTIONS,
        task_ignore_result=True,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=0,
    )

    def ring(*_: int) -> None:
        rung.set()

    for name in tasks:
        app.task(name=name, shared=False)(ring)
    start_worker(app, [queue], "threads", 1)
