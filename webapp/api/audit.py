from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts import audit
from jobs.accounts.models import AuditEntry
from webapp.api.base import ApiView

_TIME_ADVICE = {"invalid": "Give a date or a time, as in 2026-03-01 or 2026-03-01T14:00+01:00."}


class AuditFilter(serializers.Serializer[Any]):
    team = serializers.CharField(required=False, max_length=100)
    user = serializers.CharField(required=False, max_length=150)
    action = serializers.CharField(required=False, max_length=50, help_text="`job.kill`, `job` or `kill`.")
    search = serializers.CharField(
        required=False, max_length=1000, help_text="Text in the subject or detail."
    )
    since = serializers.DateTimeField(required=False, error_messages=_TIME_ADVICE, help_text="Included.")
    until = serializers.DateTimeField(required=False, error_messages=_TIME_ADVICE, help_text="Excluded.")


class AuditEntrySerializer(serializers.ModelSerializer[AuditEntry]):
    user = serializers.CharField(allow_null=True, help_text="Null for what Runyard did by itself.")
    team = serializers.CharField(allow_null=True)

    class Meta:
        model = AuditEntry
        fields = ["id", "time", "user", "team", "action", "subject", "detail"]


class AuditLog(ApiView):
    serializer_class = AuditEntrySerializer

    @extend_schema(
        operation_id="list_audit_entries", parameters=[AuditFilter], responses=AuditEntrySerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        """Your own actions, and all in the teams of which you are an admin."""
        return self.page(audit.search(self.user, **self.query(AuditFilter)))


urlpatterns = [path("audit/", AuditLog.as_view(), name="audit")]
