"""Filter jobs, and sort them by a metric or a parameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Exists, F, OuterRef, QuerySet

from jobs.accounts.models import User
from jobs.runs.models import Job, JobQuerySet, Label, Parameter
from jobs.telemetry.models import Series
from runyard.errors import SpecError

_KINDS = ("metric", "param")
_MAX_SUGGESTED = 300


@dataclass(frozen=True)
class Sort:
    """By the last value of a metric, or by a parameter. Jobs without one come last, newest first."""

    kind: str
    name: str
    descending: bool

    @classmethod
    def parse(cls, text: str) -> "Sort":
        kind, _, name = text.removeprefix("-").partition(":")
        if kind not in _KINDS or not name or "\0" in name:
            raise SpecError({"sort": "Give metric:NAME or param:NAME, after a minus for the highest first."})
        return cls(kind, name, text.startswith("-"))

    @classmethod
    def guess(cls, text: str, descending: bool, jobs: JobQuerySet) -> "Sort":
        """From a bare name too: the metric if one of the jobs has it, else the parameter."""
        kind, _, name = text.partition(":")
        if kind in _KINDS and name:
            return cls(kind, name, descending)
        metric = cls("metric", text, descending)
        return metric if metric.rows_of(jobs).exists() else cls("param", text, descending)

    def rows_of(self, jobs: JobQuerySet) -> QuerySet[Any]:
        return self.rows().filter(Exists(jobs.filter(pk=OuterRef("job"))))

    def values(self, jobs: Sequence[Job]) -> dict[int, float | str]:
        if self.kind == "param":
            return dict(Parameter.objects.filter(job__in=jobs, name=self.name).values_list("job", "text"))
        # Not by `is_latest`, whose index would lead through every job's series of that name.
        own = Series.objects.filter(job__in=jobs, shown_as=self.name).order_by("attempt")
        return {series.job_id: series.last for series in own}

    def rows(self) -> QuerySet[Any]:
        """One for each job that has a value, in order."""
        if self.kind == "param":
            rows: QuerySet[Any] = Parameter.objects.filter(name=self.name).order_by(
                F("number").asc(nulls_first=True), "text", "job_id"
            )
        else:
            rows = Series.objects.filter(is_latest=True, shown_as=self.name, last_value__isnull=False)
            rows = rows.order_by("last_value", "job_id")
        return rows.reverse() if self.descending else rows


def filtered(
    jobs: JobQuerySet, state: str = "", user: str = "", label: str = "", search: str = ""
) -> JobQuerySet:
    if state:
        jobs = jobs.filter(state=state)
    if user:
        jobs = jobs.filter(owner__in=User.objects.filter(username__iexact=user))
    if label:
        jobs = jobs.filter(pk__in=Label.objects.filter(text=label).values("job"))
    return jobs.filter(name__icontains=search) if search else jobs


def page(jobs: JobQuerySet, sort: Sort | None, start: int, size: int) -> list[Job]:
    ids: list[int] = []
    rest = jobs
    if sort:
        ranked = sort.rows_of(jobs)
        ids = list(ranked.values_list("job", flat=True)[start : start + size])
        rest = jobs.exclude(pk__in=sort.rows().values("job"))
        start = max(0, start - ranked.count()) if start and not ids else 0
    if len(ids) < size:
        ids += rest.values_list("pk", flat=True)[start : start + size - len(ids)]
    found = Job.objects.with_names().in_bulk(ids)
    return [found[job_id] for job_id in ids]


def sort_names(jobs: Sequence[Job]) -> list[str]:
    """The metrics, then the parameters, of these jobs, as `Sort.guess` takes them."""
    shown = Series.objects.shown().filter(job__in=jobs).order_by()
    metrics = set(shown.values_list("shown_as", flat=True).distinct()[:_MAX_SUGGESTED])
    names = Parameter.objects.filter(job__in=jobs).values_list("name", flat=True).distinct()[:_MAX_SUGGESTED]
    return [*sorted(metrics), *(f"param:{name}" if name in metrics else name for name in sorted(names))]
