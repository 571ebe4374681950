"""A job's metrics and texts."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from django.http import Http404, HttpResponseBase
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import hints
from jobs.runs.models import Job
from jobs.telemetry import columns, curves, history, naming
from jobs.telemetry.history import Steps
from jobs.telemetry.models import Series, Text
from runyard.errors import suggest
from webapp.api.base import ApiView
from webapp.api.downloads import attachment
from webapp.api.pagination import NewestFirst
from webapp.api.series_json import NumbersRenderer, latest_json, metric_json
from webapp.lookups import visible_job, visible_job_state
from webapp.spreadsheet import CSV_TYPE, csv_blocks


def _step(help_text: str) -> serializers.IntegerField:
    return serializers.IntegerField(
        min_value=-(2**63), max_value=2**63 - 1, default=None, help_text=help_text
    )


class PointsQuery(serializers.Serializer[Any]):
    points = serializers.IntegerField(
        min_value=2, default=history.DEFAULT_POINTS, help_text="At most this many."
    )
    means = serializers.BooleanField(default=False, help_text="Add the mean of each point's stretch.")


class CurveQuery(serializers.Serializer[Any]):
    name = serializers.CharField(default=None, trim_whitespace=False)
    from_step = _step("Leave out the steps before this one.")
    to_step = _step("Leave out the steps after this one.")


class MetricQuery(PointsQuery, CurveQuery):
    attempt = serializers.IntegerField(min_value=1, max_value=2**31, default=None, help_text="Default: all.")
    source = serializers.ChoiceField(naming.SOURCES, default=None, help_text="Default: the best.")  # type: ignore[assignment]
    superseded = serializers.BooleanField(default=False, help_text="The points that a restart replaced.")
    latest = serializers.BooleanField(default=False, help_text="Without `name`: add each one's last point.")


class TextQuery(serializers.Serializer[Any]):
    name = serializers.CharField(required=False, trim_whitespace=False)


class TextSerializer(serializers.ModelSerializer[Text]):
    class Meta:
        model = Text
        fields = ["step", "name", "time", "text"]


class ByStep(NewestFirst):
    ordering = ("-step", "name")


class Metrics(ApiView):
    renderer_classes = [NumbersRenderer]

    @extend_schema(operation_id="get_metrics", parameters=[MetricQuery], responses=dict[str, Any])
    def get(self, request: Request, job_id: int) -> Response:
        """`{names}`, or with `name` that series: `{name, count, steps, times, values, restarts}`."""
        job, query = visible_job_state(self.user, job_id), self.query(MetricQuery)
        if not job.has_ended:
            hints.announce(hints.watched, job_id=job_id)
        if query["name"] is None:
            latest = curves.latest(job)
            details = {"latest": [latest_json(series) for series in latest]} if query["latest"] else {}
            return Response({"names": [series.shown_as for series in latest], **details})
        curve = _curve(job, query["name"], query["attempt"], query["source"])
        read = history.superseded if query["superseded"] else history.read
        points = metric_json(read(curve, query["points"], steps_of(query)), query["means"])
        return Response(points | {"restarts": history.restarts(curve), "rewound": history.is_rewound(curve)})


class MetricsCsv(ApiView):
    @extend_schema(operation_id="export_metrics", parameters=[CurveQuery], responses={(200, "text/csv"): str})
    def get(self, request: Request, job_id: int) -> HttpResponseBase:
        """Every point of one metric, or of all."""
        job, query = visible_job(self.user, job_id), self.query(CurveQuery)
        if query["name"] is not None:
            _curve(job, query["name"])
        return csv_of([job], query, f"job-{job_id}-metrics.csv")


class Texts(ApiView):
    serializer_class = TextSerializer
    pagination_class = ByStep

    @extend_schema(operation_id="list_texts", parameters=[TextQuery], responses=TextSerializer(many=True))
    def get(self, request: Request, job_id: int) -> Response:
        """The highest step first."""
        return self.page(visible_job(self.user, job_id).texts.filter(**self.query(TextQuery)))


def steps_of(query: dict[str, Any]) -> Steps:
    first, last = query["from_step"], query["to_step"]
    return Steps(-math.inf if first is None else first, math.inf if last is None else last)


def csv_of(jobs: list[Job], query: dict[str, Any], file_name: str) -> HttpResponseBase:
    found = curves.of_jobs([job.pk for job in jobs])

    def tables() -> Iterator[list[tuple[Any, ...]]]:
        yield [("job", "name", "step", "time", "value")]
        for (job_id, name), curve in sorted(found.items()):
            for points in (
                history.every_point(curve, steps_of(query)) if query["name"] in (None, name) else ()
            ):
                listed = zip(*columns.to_json(points).values(), strict=True)
                yield [
                    (job_id, name, step, datetime.fromtimestamp(time, UTC), value)
                    for step, time, value in listed
                ]

    return attachment(csv_blocks(tables()), CSV_TYPE, file_name)


def _curve(job: Job, name: str, attempt: int | None = None, source: str | None = None) -> list[Series]:
    if curve := curves.named(job, name, attempt, source):
        return curve
    names = [series.shown_as for series in curves.latest(job)]
    if name in names:
        raise Http404(f'Job {job.pk} has no metric "{name}" from that attempt or source.')
    raise Http404(f'Job {job.pk} has no metric "{name}". {suggest(name, names)}'.strip())


urlpatterns = [
    path("jobs/<int:job_id>/metrics/", Metrics.as_view(), name="metrics"),
    path("jobs/<int:job_id>/metrics.csv", MetricsCsv.as_view(), name="metrics-csv"),
    path("jobs/<int:job_id>/texts/", Texts.as_view(), name="texts"),
]
