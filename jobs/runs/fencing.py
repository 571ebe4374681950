"""Keep an attempt that was given up from writing, though its processes may live on out of reach."""

import logging
import os
import stat
from pathlib import Path

from jobs.runs.models import Job

logger = logging.getLogger(__name__)

_MOST_ROUNDS = 100


def cut_off_results(job: Job) -> None:
    """Move the results into a new folder of the same name. Safe to repeat after a crash.

    The old attempt has mounted the old folder, in which nothing can be made once it is removed.
    """
    results = job.results.root
    old = results.with_name("results.cut-off")
    try:
        if not old.exists():
            results.rename(old)
        results.mkdir(exist_ok=True)
        for _ in range(_MOST_ROUNDS):  # it may be adding files this very moment
            if not (names := os.listdir(old)):
                return old.rmdir()
            for name in names:
                _move(old / name, results / name)
    except OSError:
        if job.results_deleted_at is None and old.exists():
            logger.exception("Some results of job %s are left in %s", job.pk, old)
    return None


def _move(source: Path, target: Path) -> None:
    try:
        mode = source.lstat().st_mode
        locked = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR  # such a folder cannot change its parent
        if locked:
            source.chmod(mode | stat.S_IWUSR)
        source.rename(target)
        if locked:
            target.chmod(mode)
    except FileNotFoundError:
        return
