"""What a server admin sees of all teams: an overview, their storage, and how long their results are kept."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.actions.teams import team_named
from jobs.accounts.permissions import require_admin
from jobs.usage import retention, storage, teams
from jobs.usage.models import KINDS
from webapp.api.base import ApiView


class TeamOverviewSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(source="team.name")
    members = serializers.IntegerField()
    running_jobs = serializers.IntegerField()
    queued_jobs = serializers.IntegerField()
    gpu_quota = serializers.IntegerField(source="team.gpu_quota", allow_null=True)
    cpu_quota = serializers.IntegerField(source="team.cpu_quota", allow_null=True)
    storage_bytes = serializers.IntegerField(allow_null=True)
    retention_days = serializers.IntegerField(allow_null=True)
    inherits_retention = serializers.BooleanField()


class QuotaSerializer(serializers.Serializer[Any]):
    gpu_quota = serializers.IntegerField(min_value=0, max_value=10**9, allow_null=True, required=False)
    cpu_quota = serializers.IntegerField(min_value=0, max_value=10**9, allow_null=True, required=False)


class TeamBytesSerializer(serializers.Serializer[Any]):
    team = serializers.CharField()
    bytes = serializers.IntegerField(source="total")
    bytes_by_kind = serializers.DictField(
        source="by_kind", child=serializers.IntegerField(), help_text=f"Keys: {', '.join(KINDS)}."
    )


class StorageReportSerializer(serializers.Serializer[Any]):
    measured_at = serializers.DateTimeField(allow_null=True)
    measuring = serializers.BooleanField(help_text="Newer figures are on their way.")
    teams = TeamBytesSerializer(many=True)
    partial_bytes = serializers.IntegerField(help_text="Half-sent files that wait to be resumed.")
    other_bytes = serializers.IntegerField(help_text="The rest of the home, such as the database.")
    unread_folders = serializers.IntegerField(help_text="Left out: unreadable, or nested too deep.")
    disk_bytes = serializers.IntegerField()
    free_bytes = serializers.IntegerField()


class RetentionRuleSerializer(serializers.Serializer[Any]):
    team = serializers.CharField(default=None, allow_null=True, help_text="None: the server's default.")
    days = serializers.IntegerField(default=None, allow_null=True, help_text="None: for ever.")
    inherit = serializers.BooleanField(default=False, help_text="The team follows the server's default.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        # A misspelt `team` would otherwise delete every team's results.
        if unknown := sorted(self.initial_data.keys() - self.fields.keys()):
            raise serializers.ValidationError({unknown[0]: "A rule has only team, days and inherit."})
        return attrs


class TeamRetentionSerializer(serializers.Serializer[Any]):
    team = serializers.CharField()
    days = serializers.IntegerField(source="retention_days", allow_null=True)
    inherit = serializers.BooleanField(source="inherits_retention")


class RetentionSerializer(serializers.Serializer[Any]):
    days = serializers.IntegerField(allow_null=True, help_text="The server's default. Null: for ever.")
    teams = TeamRetentionSerializer(many=True)


class ExpiredResultsSerializer(serializers.Serializer[Any]):
    job = serializers.IntegerField(source="job.pk")
    name = serializers.CharField(source="job.name")
    team = serializers.CharField(source="job.team")
    owner = serializers.CharField(source="job.owner")
    ended_at = serializers.DateTimeField(source="job.ended_at")
    bytes = serializers.IntegerField(source="size", allow_null=True)
    held = serializers.BooleanField(help_text="Mounted by a job, and kept until that ends.")


class RetentionPreviewSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField()
    held = serializers.IntegerField()
    bytes = serializers.IntegerField(source="size", help_text="As last measured.")
    oldest = ExpiredResultsSerializer(many=True, help_text=f"At most {retention.MAX_LISTED}.")


class TeamOverview(ApiView):
    @extend_schema(
        operation_id="list_team_overviews",
        responses=inline_serializer("TeamOverviews", {"results": TeamOverviewSerializer(many=True)}),
    )
    def get(self, request: Request) -> Response:
        return Response({"results": TeamOverviewSerializer(teams.overview(self.user), many=True).data})


class TeamQuota(ApiView):
    @extend_schema(operation_id="set_team_quota", request=QuotaSerializer, responses=QuotaSerializer)
    def patch(self, request: Request, team_name: str) -> Response:
        """The most that its jobs may hold at once. Null is no limit. Running jobs go on."""
        require_admin(self.user)
        teams.set_quotas(self.user, team := team_named(self.user, team_name), self.body(QuotaSerializer))
        return Response(QuotaSerializer(team).data)


class StorageReport(ApiView):
    @extend_schema(operation_id="get_storage_usage", responses=StorageReportSerializer)
    def get(self, request: Request) -> Response:
        return Response(StorageReportSerializer(storage.report(self.user)).data)


class StorageMeasurement(ApiView):
    @extend_schema(operation_id="measure_storage", request=None, responses={202: StorageReportSerializer})
    def post(self, request: Request) -> Response:
        """Measure anew, in the background. The answer still has the old figures."""
        storage.request_measurement(self.user)
        return Response(StorageReportSerializer(storage.report(self.user)).data, 202)


class RetentionView(ApiView):
    def with_team(self, rule: dict[str, Any]) -> dict[str, Any]:
        return rule | {"team": team_named(self.user, rule["team"]) if rule["team"] else None}


class Retention(RetentionView):
    @extend_schema(operation_id="get_retention", responses=RetentionSerializer)
    def get(self, request: Request) -> Response:
        answer = {"teams": teams.overview(self.user), "days": retention.rules().default}
        return Response(RetentionSerializer(answer).data)

    @extend_schema(
        operation_id="set_retention", request=RetentionRuleSerializer, responses=RetentionSerializer
    )
    def post(self, request: Request) -> Response:
        """Results that are already older are deleted at once, in the background."""
        require_admin(self.user)
        retention.set_rule(self.user, **self.with_team(self.body(RetentionRuleSerializer)))
        return self.get(request)


class RetentionPreview(RetentionView):
    @extend_schema(
        operation_id="preview_retention",
        parameters=[RetentionRuleSerializer],
        responses=RetentionPreviewSerializer,
    )
    def get(self, request: Request) -> Response:
        """What a rule would delete now. Changes nothing."""
        require_admin(self.user)
        preview = retention.preview(self.user, **self.with_team(self.query(RetentionRuleSerializer)))
        return Response(RetentionPreviewSerializer(preview).data)


urlpatterns = [
    path("admin/teams/", TeamOverview.as_view(), name="admin-teams"),
    path("admin/teams/<str:team_name>/quota/", TeamQuota.as_view(), name="admin-team-quota"),
    path("admin/storage/", StorageReport.as_view(), name="admin-storage"),
    path("admin/storage/measure/", StorageMeasurement.as_view(), name="admin-storage-measure"),
    path("admin/retention/", Retention.as_view(), name="admin-retention"),
    path("admin/retention/preview/", RetentionPreview.as_view(), name="admin-retention-preview"),
]
