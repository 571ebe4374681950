"""A curve is what is shown under one name: a series from each attempt that has one."""

from collections import defaultdict
from collections.abc import Iterable

from jobs.runs.models import Job
from jobs.telemetry import naming, tables
from jobs.telemetry.models import Series


def named(job: Job, name: str, attempt: int | None = None, source: str | None = None) -> list[Series]:
    """Oldest first. With a `source`, also series that a better one stands for, by their own names."""
    found = job.series.metrics().order_by()
    if attempt is not None:
        found = found.filter(attempt=attempt)
    curve = list(found.filter(shown_as=name)) if name else []
    if source:
        curve = [series for series in curve if series.source == source] or list(
            found.filter(name=name, source=source)
        )
    first_of_each = {series.attempt: series for series in sorted(curve, key=lambda series: -series.pk)}
    return [first_of_each[number] for number in sorted(first_of_each)]


def of_jobs(job_ids: Iterable[int]) -> dict[tuple[int, str], list[Series]]:
    return grouped(Series.objects.shown().filter(job__in=job_ids).order_by("attempt"))


def grouped(oldest_first: Iterable[Series]) -> dict[tuple[int, str], list[Series]]:
    """By job and name."""
    curves = defaultdict(list)
    for series in oldest_first:
        if series.shown_as:
            curves[series.job_id, series.shown_as].append(series)
    return curves


def latest(job: Job) -> list[Series]:
    """The newest series of each curve, by name."""
    return sorted(job.series.filter(is_latest=True).order_by(), key=lambda series: series.shown_as)


def last_values(job: Job) -> dict[str, float]:
    return {series.shown_as: series.last for series in latest(job)}


def rename(job_id: int, attempt: int) -> dict[int, tuple[str, str]]:
    """Call once the newest attempt has new series. Returns each changed one's old and new name, by id."""
    metrics = Series.objects.metrics().filter(job=job_id).order_by()
    rows = list(metrics.filter(attempt=attempt).values_list(*naming.Reported._fields, "shown_as"))
    names = naming.shown_names([naming.Reported(*row[:-1]) for row in rows])
    changes = {row[0]: (row[-1], names[row[0]]) for row in rows if row[-1] != names[row[0]]}
    renamed = [
        Series(pk=series_id, shown_as=name, is_latest=bool(name)) for series_id, (_, name) in changes.items()
    ]
    tables.update(Series, ("shown_as", "is_latest"), renamed)
    if attempt > 1:
        own = metrics.filter(attempt=attempt, is_latest=True).values("shown_as")
        metrics.filter(attempt__lt=attempt, is_latest=True, shown_as__in=own).update(is_latest=False)
    return changes
