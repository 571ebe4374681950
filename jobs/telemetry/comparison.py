"""Jobs side by side: the parameters in which they differ, and each metric's best and last value."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from jobs.runs.models import Job, Parameter
from jobs.telemetry import curves, history, naming
from jobs.telemetry.models import Series

MAX_JOBS = 20


@dataclass(frozen=True)
class Setting:
    name: str
    # One for each job, in order; None where a job has none.
    values: list[str | None]
    differs: bool


@dataclass(frozen=True)
class Score:
    last: float
    last_step: int
    low: float | None
    high: float | None
    # None where the name does not tell which way is better.
    best: float | None


@dataclass(frozen=True)
class Metric:
    name: str
    goal: str | None
    scores: list[Score | None]

    @property
    def best(self) -> float | None:
        bests = [score.best for score in self.scores if score and score.best is not None]
        return (min if self.goal == "min" else max)(bests, default=None)


def settings(jobs: Sequence[Job]) -> list[Setting]:
    by_name: dict[str, dict[int, Parameter]] = defaultdict(dict)
    for parameter in Parameter.objects.filter(job__in=jobs):
        by_name[parameter.name][parameter.job_id] = parameter
    found = []
    for name, own in sorted(by_name.items()):
        meanings = {_meaning(each) for each in own.values()}
        values = [own[job.pk].text if job.pk in own else None for job in jobs]
        found.append(Setting(name, values, differs=len(meanings) > 1 or len(own) < len(jobs)))
    return found


def metrics(jobs: Sequence[Job], most: int | None = None) -> list[Metric]:
    found = curves.of_jobs([job.pk for job in jobs])
    names = sorted({name for _, name in found}, key=lambda name: (naming.goal(name) is None, name))[:most]
    return [
        Metric(name, naming.goal(name), [_score(found.get((job.pk, name))) for job in jobs]) for name in names
    ]


def _meaning(parameter: Parameter) -> str | Decimal:
    """1e-3 and 0.001 are the same setting. As floats, so would be two long seeds."""
    with suppress(InvalidOperation):
        return parameter.text if parameter.number is None else Decimal(parameter.text)
    return parameter.text


def _score(curve: list[Series] | None) -> Score | None:
    if not curve:
        return None
    low, high = history.extremes(curve)
    best = {"min": low, "max": high, None: None}[naming.goal(curve[-1].shown_as)]
    return Score(curve[-1].last, curve[-1].last_step, low, high, best)
