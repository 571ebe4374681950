"""Rounds over the running jobs, in search of findings. They have a thread, since a job's door may hang."""

import logging
import threading
import time
from dataclasses import dataclass, field

from django.db import connection

from jobs.diagnosis import findings, stalls
from jobs.diagnosis.examination import Examination
from jobs.diagnosis.models import Kind
from jobs.runs.models import Attempt, State
from jobs.scheduler import inspection

logger = logging.getLogger(__name__)

# Looks in each stretch of a job's patience. A loss that a policy acts on is looked at in every round.
_LOOKS = 20


@dataclass
class _Memory:
    """Of one attempt. Losing it costs a second look."""

    examined: dict[int, int] = field(default_factory=dict)
    due_at: float = 0
    suspicion: stalls.Suspicion | None = None


_memories: dict[int, _Memory] = {}
_under_way = threading.Lock()


def begin_round() -> None:
    def work() -> None:
        try:
            make_round()
        except Exception as error:
            logger.error("A round over the running jobs failed: %s", error)
        finally:
            connection.close()
            _under_way.release()

    if _under_way.acquire(blocking=False):
        threading.Thread(target=work, name="watch", daemon=True).start()


def make_round() -> None:
    running = Attempt.objects.filter(replicas__index=0, replicas__released_at=None, job__state=State.RUNNING)
    attempts = list(running.filter(job__companion_of=None).select_related("job"))
    for gone in set(_memories) - {attempt.pk for attempt in attempts}:
        del _memories[gone]
    for attempt in attempts:
        try:
            _examine(Examination(attempt), _memories.setdefault(attempt.pk, _Memory()))
        except Exception:  # one job's trouble must not hide another's
            logger.exception("Could not examine %s", attempt)


def look_at_loss(attempt: Attempt) -> None:
    """Before a replica's end is recorded: a short job can diverge and finish between two rounds."""
    try:
        if not attempt.findings.filter(kind=Kind.DIVERGED).exists() and (
            found := Examination(attempt).diverged({}, is_final=True)
        ):
            findings.record(attempt, found)
    except Exception:  # the job must end all the same
        logger.exception("Could not examine %s", attempt)


def _examine(examination: Examination, memory: _Memory) -> None:
    attempt, is_due = examination.attempt, time.monotonic() >= memory.due_at
    if not is_due and examination.policy.diverged == "tell":
        return
    known = {finding.kind: finding for finding in attempt.findings.filter(cleared_at=None)}
    found = [] if Kind.DIVERGED in known else [examination.diverged(memory.examined)]
    if is_due:
        memory.due_at = time.monotonic() + examination.patience / _LOOKS
        found += examination.waste()
        if not (silence := stalls.silence_of(examination)):
            memory.suspicion = None
            if (stuck := known.get(Kind.STUCK)) and stalls.has_gone_on(examination, stuck):
                findings.clear(stuck)
        elif Kind.STUCK not in known:
            memory.suspicion = memory.suspicion or stalls.Suspicion()
            found.append(
                memory.suspicion.judge(examination, silence, lambda: inspection.collect(attempt.job))
            )
    for each in found:
        if each and each.kind not in known:
            findings.record(attempt, each)
