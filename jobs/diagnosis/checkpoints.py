"""Which of a diverged job's checkpoints can be trusted. Call once its processes are gone."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain, islice

from jobs.diagnosis.models import Finding
from jobs.runs.models import Attempt, Checkpoint
from jobs.storage.volumes import Entry
from training.supervisor.checkpoints import UNFINISHED, numbered_folders

_MAX_FILES = 5000


def sort(finding: Finding) -> tuple[list[Checkpoint], list[Checkpoint]]:
    """The healthy ones, by step, and the tainted. Some may be known only from their folders, and unsaved."""
    # A point's time is rounded to the millisecond.
    attempt, went_wrong = finding.attempt, datetime.fromtimestamp(finding.details["time"] + 0.001, UTC)
    reported = [each for each in attempt.job.checkpoints.all() if each.is_in_results]
    healthy, tainted = [], []
    for checkpoint in chain(reported, _unreported(attempt, {each.path for each in reported})):
        # By the clock too, since its number may be an epoch's.
        if checkpoint.step > finding.details["healthy_until"] or not _was_begun_by(checkpoint, went_wrong):
            tainted.append(checkpoint)
        elif checkpoint.pk or _was_finished_between(checkpoint, attempt.created_at, went_wrong):
            healthy.append(checkpoint)
    return sorted(healthy, key=lambda each: each.step), tainted


def set_aside(finding: Finding, tainted: list[Checkpoint]) -> None:
    """Or a program that takes its newest checkpoint would go on from one that has diverged."""
    job = finding.attempt.job
    for checkpoint in tainted:
        name = f"attempt-{finding.attempt.number}-{checkpoint.path.replace('/', '-')}"
        with suppress(FileNotFoundError):
            job.results.move(checkpoint.path, f"diverged/{name}")
        job.checkpoints.filter(path=checkpoint.path).delete()
    job.checkpoints.filter(step__gt=finding.details["healthy_until"]).exclude(path__startswith="/").delete()


def _unreported(attempt: Attempt, reported: set[str]) -> Iterator[Checkpoint]:
    """The supervisor does not vouch for the last folder of an unknown writer that was stopped."""
    job, now = attempt.job, datetime.now(UTC)
    for step, folder in chain.from_iterable(numbered_folders(str(job.results.root))):
        path = os.fsencode(os.path.relpath(folder, job.results.root)).decode(errors="backslashreplace")
        if path not in reported:
            yield Checkpoint(job=job, attempt=attempt.number, step=step, path=path, created_at=now)


def _was_begun_by(checkpoint: Checkpoint, time: datetime) -> bool:
    return checkpoint.created_at <= time or any(file.modified_at <= time for file in _files(checkpoint))


def _was_finished_between(checkpoint: Checkpoint, start: datetime, end: datetime) -> bool:
    """If the job made more steps after writing it, it is whole."""
    files = _files(checkpoint)
    if not files or any(file.name.endswith(UNFINISHED) for file in files):
        return False
    return start <= max(file.modified_at for file in files) <= end


def _files(checkpoint: Checkpoint) -> list[Entry]:
    with suppress(OSError):
        return list(islice(checkpoint.job.results.walk(checkpoint.path), _MAX_FILES))
    return []
