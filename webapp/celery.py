from celery import Celery
from django.conf import settings

from jobs import hints

TRANSFER_QUEUE = "transfers"

app = Celery("runyard", include=["jobs.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.task_routes = {hints.TRANSFER: {"queue": TRANSFER_QUEUE}}
app.set_default()  # `current_app` is otherwise per thread


def transfers_app() -> Celery:
    """For a second worker in one process: a worker's choice of queues is kept on its app."""
    second = Celery("runyard-transfers", include=["jobs.tasks"], set_as_current=False)
    second.config_from_object("django.conf:settings", namespace="CELERY")
    if not settings.RUNYARD_REDIS_URL:
        second.conf.update(CELERY_BROKER_TRANSPORT_OPTIONS={"polling_interval": 0.1})
    return second
