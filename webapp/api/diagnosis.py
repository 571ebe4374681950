"""Why a job failed, what was found in it, and its stacks."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.diagnosis.models import Finding, Kind
from jobs.scheduler import inspection
from webapp.api.base import ApiView
from webapp.lookups import visible_job


class EvidenceSerializer(serializers.Serializer[Any]):
    replica = serializers.IntegerField()
    id = serializers.CharField(help_text="Of the line in that replica's log.")
    text = serializers.CharField()


class FixSerializer(serializers.Serializer[Any]):
    label = serializers.CharField()  # type: ignore[assignment]
    changes = serializers.DictField(help_text="Keys of the spec. Null removes one.")


class DiagnosisSerializer(serializers.Serializer[Any]):
    summary = serializers.CharField()
    cause = serializers.CharField(help_text="See docs/monitoring/diagnosis.md. With no evidence, unknown.")
    phase = serializers.CharField(allow_null=True)
    replica = serializers.IntegerField(allow_null=True)
    rank = serializers.IntegerField(allow_null=True)
    exception = serializers.CharField(allow_null=True)
    signal = serializers.CharField(allow_null=True)
    lines = EvidenceSerializer(many=True)
    advice = serializers.CharField()
    fix = FixSerializer(allow_null=True)


class FindingSerializer(serializers.Serializer[Finding]):
    attempt = serializers.IntegerField(source="attempt.number")
    kind = serializers.CharField(help_text=f"One of {', '.join(Kind.values)}.")
    summary = serializers.CharField()
    advice = serializers.CharField()
    details = serializers.DictField()
    action = serializers.CharField(help_text="told, stopped or rolled_back.")
    created_at = serializers.DateTimeField()
    cleared_at = serializers.DateTimeField(allow_null=True)


class TimeSpentSerializer(serializers.Serializer[Any]):
    waiting = serializers.FloatField()
    set_up = serializers.FloatField()
    training = serializers.FloatField()
    checkpointing = serializers.FloatField()
    idle = serializers.FloatField()
    repeated = serializers.FloatField()


class StackGroupSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    ranks = serializers.ListField(child=serializers.IntegerField())
    replicas = serializers.ListField(child=serializers.IntegerField())
    frames = serializers.ListField(
        child=serializers.DictField(), help_text="Innermost first: function, file, line."
    )
    waiting = serializers.BooleanField(help_text="For other ranks, or for the GPU.")
    odd = serializers.BooleanField()


class StacksSerializer(serializers.Serializer[Any]):
    summary = serializers.CharField()
    groups = StackGroupSerializer(many=True)
    odd_ranks = serializers.ListField(child=serializers.IntegerField())
    gaps = serializers.ListField(child=serializers.CharField(), help_text="Why some replicas gave none.")


class JobStacks(ApiView):
    @extend_schema(operation_id="get_stacks", responses=StacksSerializer)
    def get(self, request: Request, job_id: int) -> Response:
        """Each rank's Python stack now, with the equal ones together. The job is not disturbed."""
        return Response(StacksSerializer(inspection.picture(self.user, visible_job(self.user, job_id))).data)


urlpatterns = [path("jobs/<int:job_id>/stacks/", JobStacks.as_view(), name="job-stacks")]
