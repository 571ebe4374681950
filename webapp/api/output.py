"""A job's logs, metrics and telemetry."""

import re
from typing import Any

from django.http import Http404, HttpResponse, HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.telemetry import logs, store
from runyard.errors import SpecError, suggest
from webapp.api.base import ApiView
from webapp.api.downloads import streamed
from webapp.api.series_json import hardware_json, metric_json
from webapp.lookups import visible_job

PLAIN_TEXT = "text/plain; charset=utf-8"


class LogQuery(serializers.Serializer[Any]):
    replica = serializers.IntegerField(min_value=0, default=0)
    attempt = serializers.IntegerField(min_value=1, default=None, help_text="Default: the newest.")
    rank = serializers.IntegerField(min_value=0, default=None)
    cursor = serializers.CharField(default=None, help_text="0, or the Runyard-Cursor of the page before.")


class PointsQuery(serializers.Serializer[Any]):
    points = serializers.IntegerField(
        min_value=2, default=store.DEFAULT_POINTS, help_text="At most this many."
    )


class MetricQuery(PointsQuery):
    name = serializers.CharField(default=None, trim_whitespace=False)


class Logs(ApiView):
    @extend_schema(operation_id="get_logs", parameters=[LogQuery], responses={(200, "text/plain"): str})
    def get(self, request: Request, job_id: int) -> HttpResponseBase:
        """The log as a terminal would show it. With `cursor`: a page of its settled lines."""
        job = visible_job(self.user, job_id)
        query = self.query(LogQuery)
        cursor = query["cursor"]
        replica = job.replica(query["replica"], query["attempt"])
        if replica is None:
            if query["replica"] or (query["attempt"] or 1) > 1:
                raise Http404(f"Job {job_id} has no such attempt or replica.")
            return _page("", 0, complete=job.has_ended)
        if cursor is None:
            return streamed(
                (text.encode() for text in logs.whole_text(replica.spool, query["rank"])), PLAIN_TEXT
            )
        if not re.fullmatch("[0-9]{1,12}", cursor) or not logs.is_cursor(replica.spool, int(cursor)):
            raise SpecError({"cursor": "Give 0, or the Runyard-Cursor header of an earlier page."})
        page = logs.read_page(replica.spool, int(cursor))
        return _page(logs.plain_text(page.settled, query["rank"]), page.cursor, job.has_ended and page.at_end)


class Metrics(ApiView):
    @extend_schema(operation_id="get_metrics", parameters=[MetricQuery], responses=dict[str, Any])
    def get(self, request: Request, job_id: int) -> Response:
        """`{names}`, or with `name` that series: `{name, count, steps, times, values}`."""
        metrics = visible_job(self.user, job_id).series.metrics()
        query = self.query(MetricQuery)
        names = sorted(set(metrics.values_list("name", flat=True)))
        if query["name"] is None:
            return Response({"names": names})
        series = metrics.filter(name=query["name"]).last()
        if series is None:
            raise Http404(
                f'Job {job_id} has no metric "{query["name"]}". {suggest(query["name"], names)}'.strip()
            )
        return Response(metric_json(store.history(series, query["points"])))


class Telemetry(ApiView):
    @extend_schema(operation_id="get_telemetry", parameters=[PointsQuery], responses=dict[str, Any])
    def get(self, request: Request, job_id: int) -> Response:
        """`{series: [{replica, device, name, count, times, values}]}`; an unavailable reading is null."""
        hardware = visible_job(self.user, job_id).series.hardware()
        points = self.query(PointsQuery)["points"]
        return Response({"series": [hardware_json(store.history(series, points)) for series in hardware]})


def _page(text: str, cursor: int, complete: bool) -> HttpResponse:
    headers = {"Runyard-Cursor": str(cursor), "Runyard-Complete": str(complete).lower()}
    return HttpResponse(text, content_type=PLAIN_TEXT, headers=headers)
