"""Make the database agree with what is really running. Needs no message to have arrived."""

import logging
from collections.abc import Sequence
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from jobs import hints
from jobs.diagnosis import verdicts
from jobs.diagnosis.failures import explain
from jobs.executors.base import Phase, Status
from jobs.notices import outbox
from jobs.runs import attempts, fencing, lifecycle
from jobs.runs.models import Replica, State
from jobs.scheduler import dispatch, losses, queue, watch
from jobs.storage.actions import uploads
from jobs.telemetry import ingest
from jobs.transfers import actions as transfers
from jobs.transfers import runner
from jobs.transfers.lifecycle import forget_old_leftovers

logger = logging.getLogger(__name__)

# After this long, the launch message is taken to be lost.
LAUNCH_PATIENCE = timedelta(seconds=2)


def reconcile() -> None:
    replicas = list(Replica.objects.live())
    losses.give_up_on_silent_nodes(replicas)
    follow(replicas)
    queue.schedule()
    if replicas:
        watch.begin_round()
    runner.reconcile()
    hints.reconciling.send(None)
    if outbox.due().exists():
        hints.send_task(hints.NOTIFY)


def tidy() -> None:
    """Remove what an interrupted clean-up or upload has left."""
    for replica_id in Replica.objects.uncleaned().values_list("pk", flat=True):
        hints.send_task(hints.CLEAN_UP, replica_id)
    uploads.discard_abandoned()
    forget_old_leftovers()
    hints.send_task(hints.PURGE)
    hints.send_task(hints.EXPIRE_RESULTS)
    hints.send_task(hints.MEASURE_STORAGE)


def follow(replicas: Sequence[Replica]) -> None:
    # The status is read first, so an ended replica has written all that it ever will.
    statuses = dispatch.poll(replicas)
    unknown = {replica.attempt_id for replica, status in statuses if status.phase is Phase.UNKNOWN}
    caught_up = ingest.read_new_events(replicas)
    for replica, status in statuses:
        try:
            if status.exit is None:
                lifecycle.set_stale(replica.job, replica.attempt_id in unknown)
            _act_on(replica, status, replica.pk in caught_up)
        except Exception:  # one job's trouble must not stall the others; the next pass tries again
            logger.exception("Could not follow %s", replica)


def _act_on(replica: Replica, status: Status, caught_up: bool) -> None:
    if status.exit is not None:
        if caught_up:
            if replica.spool.fence.exists() or replica.job.replica_count > 1:
                fencing.before_finishing(replica.attempt)
            watch.look_at_loss(replica.attempt)
            with transaction.atomic():
                attempts.finish(replica, status.exit, verdicts.overrule)
                transfers.export_ended_job(job := lifecycle.locked(replica.job.pk))
                if job.state == State.FAILED:
                    explain.note(job)
    elif replica.job.state == State.STOPPING:
        dispatch.stop(replica)
    elif status.phase is Phase.ABSENT and timezone.now() - replica.attempt.created_at > LAUNCH_PATIENCE:
        dispatch.launch(replica.pk)
