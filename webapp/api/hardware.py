"""A job's telemetry."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from django.http import HttpResponseBase
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.telemetry import history
from jobs.telemetry.history import Steps
from jobs.telemetry.models import Series
from webapp.api.base import ApiView, FiniteField
from webapp.api.downloads import attachment
from webapp.api.series import PointsQuery
from webapp.api.series_json import NumbersRenderer, hardware_json
from webapp.lookups import visible_job
from webapp.spreadsheet import CSV_TYPE, csv_blocks


class SamplesQuery(serializers.Serializer[Any]):
    from_time = FiniteField(default=None, min_value=0, max_value=2**40, help_text="A Unix time.")
    to_time = FiniteField(default=None, min_value=0, max_value=2**40)
    device = serializers.CharField(default="", help_text="`job`, one such as `gpu0`, or `gpu` for every GPU.")
    names = serializers.CharField(default="", help_text="Of readings, with commas between them.")


class TelemetryQuery(PointsQuery, SamplesQuery):
    pass


class HardwareView(ApiView):
    def chosen(self, job_id: int, query: dict[str, Any]) -> tuple[list[Series], Steps]:
        found = [
            series
            for series in visible_job(self.user, job_id).series.hardware()
            if query["device"] in ("", series.device, series.device[:3])
            and (not query["names"] or series.name in query["names"].split(","))
        ]
        first, last = query["from_time"], query["to_time"]
        return found, Steps(
            -math.inf if first is None else first * 1000, math.inf if last is None else last * 1000
        )


class Telemetry(HardwareView):
    renderer_classes = [NumbersRenderer]

    @extend_schema(operation_id="get_telemetry", parameters=[TelemetryQuery], responses=dict[str, Any])
    def get(self, request: Request, job_id: int) -> Response:
        """`{series: [{replica, device, name, count, times, values}]}`; an unavailable reading is null."""
        query = self.query(TelemetryQuery)
        found, period = self.chosen(job_id, query)
        readings = (history.read([series], query["points"], period) for series in found)
        return Response({"series": [hardware_json(reading, query["means"]) for reading in readings]})


class TelemetryCsv(HardwareView):
    @extend_schema(
        operation_id="export_telemetry", parameters=[SamplesQuery], responses={(200, "text/csv"): str}
    )
    def get(self, request: Request, job_id: int) -> HttpResponseBase:
        """Every sample. An unavailable reading is an empty cell."""
        found, period = self.chosen(job_id, self.query(SamplesQuery))

        def tables() -> Iterator[list[tuple[Any, ...]]]:
            yield [("attempt", "replica", "device", "name", "time", "value")]
            for series in found:
                place = (series.attempt, series.replica, series.device, series.name)
                for points in history.every_point([series], period):
                    yield [
                        (*place, datetime.fromtimestamp(time / 1000, UTC), "" if math.isnan(value) else value)
                        for time, value in points[["time", "value"]].tolist()
                    ]

        return attachment(csv_blocks(tables()), CSV_TYPE, f"job-{job_id}-telemetry.csv")


urlpatterns = [
    path("jobs/<int:job_id>/telemetry/", Telemetry.as_view(), name="telemetry"),
    path("jobs/<int:job_id>/telemetry.csv", TelemetryCsv.as_view(), name="telemetry-csv"),
]
