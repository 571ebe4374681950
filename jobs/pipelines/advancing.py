"""Submits what is due, and ends a pipeline that has nothing left. Harmless to repeat, also in parallel."""

import logging
import threading
from functools import cache

from django.db import transaction
from django.utils import timezone

from jobs import hints
from jobs.pipelines import submitting
from jobs.pipelines.glue import retention
from jobs.pipelines.models import Pipeline
from jobs.pipelines.survey import DUE, survey

logger = logging.getLogger(__name__)
_under_way = threading.Lock()


def nudge(**_: object) -> None:
    """A worker does it, since a submission may wait for a disk or a git host."""
    if Pipeline.objects.running().exists():
        hints.send_task(hints.ADVANCE_PIPELINES)


def advance_all() -> None:
    if not _under_way.acquire(blocking=False):
        return
    try:
        for pipeline in Pipeline.objects.running().defer("text").select_related("owner", "team").reverse():
            try:
                advance(pipeline)
            except Exception:  # one's trouble must not stall the others; the next pass tries again
                logger.exception("Could not advance pipeline %s", pipeline)
    finally:
        _under_way.release()


def advance(pipeline: Pipeline, most: int | None = None) -> None:
    found, is_interruption = survey(pipeline), cache(submitting.is_interruption)
    due = sorted((cell for cell in found.cells if cell.state == DUE), key=lambda cell: cell.checkpoint or 0)
    for cell in due[:most]:
        source, step = cell.followed_job, cell.checkpoint
        if cell.step.for_each_checkpoint_of and source and step is not None and is_interruption(source, step):
            _pass_over(pipeline, source, step)
        else:
            submitting.submit_or_note_refusal(pipeline, cell)
    if pipeline.glue:
        retention.prune(pipeline, found)
    if found.outcome != Pipeline.State.RUNNING:
        _conclude(pipeline)
    if due or found.outcome != Pipeline.State.RUNNING:
        announce()


def announce() -> None:
    """Of no job in particular. Pages that follow all jobs draw themselves anew."""
    hints.announce(hints.state_changed, job_id=0)


@transaction.atomic
def _pass_over(pipeline: Pipeline, job_id: int, step: int) -> None:
    current = Pipeline.objects.select_for_update().get(pk=pipeline.pk)
    if [job_id, step] not in current.passed_over:
        Pipeline.objects.filter(pk=pipeline.pk).update(passed_over=[*current.passed_over, [job_id, step]])


@transaction.atomic
def _conclude(pipeline: Pipeline) -> None:
    """Looks again under the lock, since a step may have been retried meanwhile."""
    current = Pipeline.objects.select_for_update().get(pk=pipeline.pk)
    if current.state == Pipeline.State.RUNNING != (outcome := survey(current).outcome):
        Pipeline.objects.filter(pk=pipeline.pk).update(state=outcome, ended_at=timezone.now())
