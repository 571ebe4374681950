from dataclasses import asdict

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.runs.pretraining.plan import plan
from webapp.api.base import ApiView


class PretrainingFileSerializer(serializers.Serializer[None]):
    text = serializers.CharField(trim_whitespace=False, help_text="The file, as YAML or JSON.")
    team = serializers.CharField(required=False, help_text="Counts if the file names none.")


class PretrainingEstimateSerializer(serializers.Serializer[None]):
    parameters = serializers.IntegerField()
    steps = serializers.IntegerField(allow_null=True)
    batch_size = serializers.IntegerField()
    sequence_length = serializers.IntegerField()
    processes = serializers.IntegerField()
    parallelism = serializers.CharField(help_text="ddp or fsdp.")
    activation_checkpointing = serializers.BooleanField()
    device = serializers.CharField(help_text="GPU or CPU.")
    memory_bytes = serializers.IntegerField(help_text="For each process, with one sequence in a pass.")
    available_bytes = serializers.IntegerField()
    fits = serializers.BooleanField()


class PretrainingPlanSerializer(serializers.Serializer[None]):
    spec = serializers.DictField()
    instance = serializers.CharField()  # type: ignore[assignment]
    estimate = PretrainingEstimateSerializer(allow_null=True)
    warnings = serializers.ListField(child=serializers.CharField())


class PretrainingPlan(ApiView):
    serializer_class = PretrainingFileSerializer

    @extend_schema(operation_id="plan_pretraining", responses=PretrainingPlanSerializer)
    def post(self, request: Request) -> Response:
        """Check a pretraining file and make it a job spec. Launches nothing: submit the spec for that."""
        return Response(asdict(plan(self.user, **self.body(PretrainingFileSerializer))))


urlpatterns = [path("pretraining/plan/", PretrainingPlan.as_view(), name="pretraining-plan")]
