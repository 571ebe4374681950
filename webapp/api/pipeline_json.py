"""A pipeline and its plan, as the API gives them."""

from typing import Any

from django.urls import reverse
from rest_framework import serializers

from jobs.pipelines.glue.scores import Row, table
from jobs.pipelines.models import Pipeline
from jobs.pipelines.plan import Plan
from jobs.pipelines.survey import survey


class PipelineSerializer(serializers.ModelSerializer[Pipeline]):
    team = serializers.CharField()
    owner = serializers.CharField()
    state = serializers.CharField(help_text=f"One of: {', '.join(Pipeline.State.values)}.")
    url = serializers.SerializerMethodField()

    class Meta:
        model = Pipeline
        fields = ["id", "name", "state", "team", "owner", "created_at", "ended_at", "url"]

    def get_url(self, pipeline: Pipeline) -> str:
        return self.context["request"].build_absolute_uri(reverse("pipeline", args=[pipeline.pk]))


class PipelineCellSerializer(serializers.Serializer[Any]):
    step = serializers.CharField(source="step.name")
    checkpoint = serializers.IntegerField(allow_null=True)
    group = serializers.CharField()
    state = serializers.CharField(help_text="Its job's, or waiting, due or skipped.")
    job = serializers.IntegerField(source="job.pk", allow_null=True)
    tries = serializers.ListField(source="job_ids", child=serializers.IntegerField())
    message = serializers.CharField()


class GlueRowSerializer(serializers.Serializer[Any]):
    checkpoint = serializers.CharField()
    step = serializers.IntegerField(allow_null=True)
    scores = serializers.SerializerMethodField()
    partial = serializers.SerializerMethodField(method_name="partial_columns")  # type: ignore[assignment]
    missing = serializers.SerializerMethodField()

    def get_missing(self, row: Row) -> list[str]:
        """The tasks that have ended without a score."""
        return [title for title, score in row.scores.items() if score.is_missing]

    def get_scores(self, row: Row) -> dict[str, float | None]:
        return {title: score.value for title, score in row.scores.items()}

    def partial_columns(self, row: Row) -> list[str]:
        return [title for title, score in row.scores.items() if score.partial]


class PipelineDetailSerializer(PipelineSerializer):
    warnings = serializers.ListField(child=serializers.CharField())
    steps = PipelineCellSerializer(source="cells", many=True)
    table = GlueRowSerializer(many=True, allow_null=True)

    class Meta(PipelineSerializer.Meta):
        fields = [*PipelineSerializer.Meta.fields, "text", "warnings", "steps", "table"]

    def to_representation(self, pipeline: Any) -> dict[str, Any]:
        pipeline.cells = survey(pipeline).cells
        pipeline.table = table(pipeline, pipeline.cells)
        return super().to_representation(pipeline)


class PipelinePlanSerializer(serializers.Serializer[Plan]):
    name = serializers.CharField()
    summary = serializers.CharField()
    jobs = serializers.IntegerField(
        allow_null=True, help_text="Null if the number of checkpoints is unknown."
    )
    jobs_for_each_checkpoint = serializers.IntegerField()
    checkpoints = serializers.IntegerField(allow_null=True)
    warnings = serializers.ListField(child=serializers.CharField())
    steps = serializers.DictField(source="step_keys", help_text="As in a pipeline file.")
