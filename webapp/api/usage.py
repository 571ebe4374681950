"""GPU-hours and CPU-hours, for server admins and for the admins of each team."""

from decimal import Decimal
from typing import Any

from django.http import HttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.actions.teams import team_named
from jobs.usage import hours
from webapp.api.base import ApiView
from webapp.spreadsheet import csv_response


class UsageFilter(serializers.Serializer[Any]):
    since = serializers.DateField(default=None, help_text="The first day, in UTC. Default: 30 days in all.")
    until = serializers.DateField(default=None, help_text="The last day, included. Default: today.")
    team = serializers.CharField(default=None)
    by = serializers.ChoiceField(list(hours.GROUPINGS), default="both")


class HoursSerializer(serializers.Serializer[Any]):
    team = serializers.CharField(allow_null=True)
    user = serializers.CharField(allow_null=True)
    gpu_hours = serializers.FloatField()
    cpu_hours = serializers.FloatField()
    jobs = serializers.IntegerField()


class UsageSerializer(serializers.Serializer[Any]):
    since = serializers.DateField()
    until = serializers.DateField()
    results = HoursSerializer(many=True)
    total = HoursSerializer()


class UsageView(ApiView):
    def usage(self) -> tuple[hours.Usage, str]:
        query = self.query(UsageFilter)
        team = team_named(self.user, query["team"]) if query["team"] else None
        return hours.usage(self.user, query["since"], query["until"], team), query["by"]


class UsageReport(UsageView):
    @extend_schema(operation_id="get_usage", parameters=[UsageFilter], responses=UsageSerializer)
    def get(self, request: Request) -> Response:
        usage, by = self.usage()
        answer = {"since": usage.since, "until": usage.until, "results": usage.by(by), "total": usage.total}
        return Response(UsageSerializer(answer).data)


class UsageExport(UsageView):
    @extend_schema(
        operation_id="export_usage", parameters=[UsageFilter], responses={(200, "text/csv"): OpenApiTypes.STR}
    )
    def get(self, request: Request) -> HttpResponse:
        usage, by = self.usage()
        names = hours.GROUPINGS[by]
        rows = [
            [
                *(usage.since, usage.until),
                *(getattr(row, name) for name in names),
                *(round(Decimal(row.gpu_hours), 4), round(Decimal(row.cpu_hours), 4), row.jobs),
            ]
            for row in usage.by(by)
        ]
        header = ["since", "until", *names, "gpu_hours", "cpu_hours", "jobs"]
        return csv_response(f"usage-{usage.since}-to-{usage.until}.csv", [header, *rows])


urlpatterns = [
    path("usage/", UsageReport.as_view(), name="usage"),
    path("usage.csv", UsageExport.as_view(), name="usage-csv"),
]
