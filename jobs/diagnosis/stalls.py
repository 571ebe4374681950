"""Tell a job that is stuck from one that only takes long between two steps."""

from collections.abc import Callable, Mapping, Sequence

from jobs.diagnosis import stacks
from jobs.diagnosis.examination import DOUBT, Examination
from jobs.diagnosis.findings import Found
from jobs.diagnosis.models import Finding, Kind
from jobs.diagnosis.stacks import Process
from runyard.units import format_duration

# By replica, and why some gave none.
Stacks = tuple[Mapping[int, Sequence[Process]], Sequence[str]]


def silence_of(examination: Examination) -> float:
    """For how long it has made no step, printed nothing and moved no data, if that is unusual for it.

    A thread may print a heartbeat while the rest hangs, so time with no step counts in part even then.
    """
    if not (leader := examination.leader):
        return 0
    since_step = _since_step(examination)
    quiet = min(since_step, *(pace["time"] - pace["stirred_at"] for pace in examination.paces))
    silence = max(quiet, since_step / DOUBT)
    return silence if silence >= max(examination.patience, 3 * leader["longest_gap"]) else 0


def has_gone_on(examination: Examination, stuck: Finding) -> bool:
    return _steps(examination) > stuck.details["steps"]


def _since_step(examination: Examination) -> float:
    return leader["time"] - leader["last_step_at"] if (leader := examination.leader) else 0


def _steps(examination: Examination) -> int:
    return sum(pace["steps"] for pace in examination.paces)


class Suspicion:
    """Lasts for one silence. It takes two looks to find a job stuck, and any movement acquits it."""

    def __init__(self) -> None:
        self._seen: object = None
        self._look_at = self._still_since = 0.0

    def judge(self, examination: Examination, silence: float, collect: Callable[[], Stacks]) -> Found | None:
        if silence < self._look_at:
            return None
        self._look_at = silence + examination.patience / 4
        by_replica, gaps = collect()
        processes = [process for own in by_replica.values() for process in own]
        before, self._seen = self._seen, [process.frames for process in processes]
        if any(process.moves for process in processes) or before != self._seen:
            self._still_since = silence
        elif _is_stuck(processes, bool(gaps), examination, silence - self._still_since):
            found = stacks.picture(by_replica, gaps)
            advice = "Look at the odd rank's stack." if found.odd_ranks else "Look at the stacks and the log."
            lasting = format_duration(_since_step(examination))
            summary = f"The job has made no step for {lasting}. {found.summary}"
            return Found(Kind.STUCK, summary, advice, found.to_json() | {"steps": _steps(examination)})
        return None


def _is_stuck(
    processes: list[Process], has_gaps: bool, examination: Examination, still_seconds: float
) -> bool:
    if not processes and not has_gaps:
        return False  # whatever runs now is not Python
    elsewhere = [process for process in processes if process.activity != "waiting"]
    if len(elsewhere) == len(processes) and examination.job.spec.get("ports"):
        return False  # it has trained, and now serves
    # An evaluation may take long. So may one line that keeps a processor busy, or a rank out of sight.
    is_in_doubt = has_gaps or any(process.busy or process.activity == "aside" for process in elsewhere)
    return still_seconds >= examination.patience * (DOUBT if is_in_doubt else 1)
