"""Keep an attempt that was given up from writing, though its processes may live on out of reach."""

import fcntl
import logging
import os
import stat
from contextlib import suppress
from pathlib import Path

from jobs.runs.models import Attempt
from training.supervisor.removal import remove_tree

logger = logging.getLogger(__name__)


def before_finishing(attempt: Attempt) -> None:
    """Call outside a transaction, since it can take long. It waits for the attempt's last replica."""
    replicas = list(attempt.replicas.all())
    has_ended = all(each.released_at or each.spool.exit.exists() for each in replicas)
    if has_ended and any(each.spool.fence.exists() for each in replicas):
        with open(replicas[0].spool.folder.with_name("cut-off"), "a+") as done:
            fcntl.flock(done, fcntl.LOCK_EX)  # a second scheduler must not cut off the next attempt
            if not os.fstat(done.fileno()).st_size:
                cut_off(attempt.job.results.root, attempt.number)
                done.write("done\n")


def cut_off(results: Path, attempt: int) -> None:
    """Move the results into a new folder of the same name. Safe to repeat after a crash.

    The attempt has mounted the old folder, in which nothing can be made once it is removed.
    """
    old = results.with_name(f"results.attempt-{attempt}")
    if results.exists() and not old.exists():
        results.rename(old)
    results.mkdir(exist_ok=True)
    stranded = False
    for name in os.listdir(old) if old.exists() else ():
        try:
            _move(old / name, results / name)
        except OSError:
            stranded = True
            logger.exception("%s could not be moved back into the results", old / name)
    # What is left by now was written after the attempt had been given up.
    for _ in range(0 if stranded else 100):
        remove_tree(old)
        if not old.exists():
            return


def _move(source: Path, target: Path) -> None:
    if os.path.lexists(target):
        return
    with suppress(FileNotFoundError):
        mode = source.lstat().st_mode
        locked = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR  # such a folder cannot change its parent
        if locked:
            source.chmod(mode | stat.S_IWUSR)
        source.rename(target)
        if locked:
            target.chmod(mode)
