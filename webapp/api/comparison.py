"""Several jobs side by side."""

from dataclasses import asdict
from typing import Any

from django.http import HttpResponseBase
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.telemetry import comparison
from jobs.telemetry.columns import json_number
from webapp.api.base import ApiView
from webapp.api.series import CurveQuery, csv_of
from webapp.lookups import compared_jobs


class JobsQuery(serializers.Serializer[Any]):
    jobs = serializers.CharField(help_text=f"Up to {comparison.MAX_JOBS} numbers, as in 12,15.")


class ExportQuery(JobsQuery, CurveQuery):
    pass


class Comparison(ApiView):
    @extend_schema(operation_id="compare_jobs", parameters=[JobsQuery], responses=dict[str, Any])
    def get(self, request: Request) -> Response:
        """`{jobs, parameters, metrics}`. Each list of values or scores is in the order of `jobs`."""
        jobs = compared_jobs(self.user, self.query(JobsQuery)["jobs"])
        metrics = [asdict(metric) for metric in comparison.metrics(jobs)]
        for score in (score for metric in metrics for score in metric["scores"] if score):
            score["last"] = json_number(score["last"])
        return Response(
            {
                "jobs": [{"id": job.pk, "name": job.name, "state": job.state} for job in jobs],
                "parameters": [asdict(setting) for setting in comparison.settings(jobs)],
                "metrics": metrics,
            }
        )


class ComparisonCsv(ApiView):
    @extend_schema(
        operation_id="export_compared_metrics", parameters=[ExportQuery], responses={(200, "text/csv"): str}
    )
    def get(self, request: Request) -> HttpResponseBase:
        query = self.query(ExportQuery)
        return csv_of(compared_jobs(self.user, query["jobs"]), query, "compared-metrics.csv")


urlpatterns = [
    path("compare/", Comparison.as_view(), name="compare"),
    path("compare/metrics.csv", ComparisonCsv.as_view(), name="compare-csv"),
]
