"""Celery's tasks. Each is harmless to repeat, and all but `transfer` return at once."""

from celery import shared_task

from jobs import hints, home
from jobs.notices import outbox
from jobs.pipelines import advancing
from jobs.runs import unused_code
from jobs.runs.models import Replica, State
from jobs.scheduler import dispatch, queue
from jobs.storage import backup_lock, discards, partials, snapshots
from jobs.transfers import runner
from jobs.usage import retention
from jobs.usage.storage import measure_in_background
from training.supervisor.environments import store


@shared_task(name=hints.SCHEDULE)
def schedule() -> None:
    queue.schedule_soon()


@shared_task(name=hints.LAUNCH)
def launch(replica_id: int) -> None:
    dispatch.launch(replica_id)


@shared_task(name=hints.STOP)
def stop(job_id: int) -> None:
    for replica in Replica.objects.live().filter(attempt__job=job_id, attempt__job__state=State.STOPPING):
        dispatch.stop(replica)


@shared_task(name=hints.CLEAN_UP)
def clean_up(replica_id: int) -> None:
    dispatch.clean_up(replica_id)


@shared_task(name=hints.TRANSFER)
def transfer() -> None:
    runner.work()


@shared_task(name=hints.NOTIFY)
def notify() -> None:
    outbox.send_in_background()


@shared_task(name=hints.ADVANCE_PIPELINES)
def advance_pipelines() -> None:
    advancing.advance_all()


@shared_task(name=hints.PURGE)
def purge() -> None:
    with backup_lock.leave_to_remove() as granted:
        if granted:
            discards.purge()
            snapshots.remove_unused()
    partials.remove_abandoned()
    unused_code.remove()
    for team_store in home.current().environment_stores.glob("*"):
        store.prune(team_store)


@shared_task(name=hints.EXPIRE_RESULTS)
def expire_results() -> None:
    retention.expire_results()


@shared_task(name=hints.MEASURE_STORAGE)
def measure_storage() -> None:
    measure_in_background()
