from django.http import Http404, HttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.pipelines import actions
from jobs.pipelines.glue import plan as glue
from jobs.pipelines.glue import scores
from jobs.pipelines.models import Pipeline
from jobs.pipelines.plan import Plan, plan
from jobs.pipelines.survey import survey
from webapp.api.base import ApiView
from webapp.api.pipeline_json import PipelineDetailSerializer, PipelinePlanSerializer, PipelineSerializer
from webapp.lookups import visible_pipeline
from webapp.spreadsheet import csv_response


class PipelineFileSerializer(serializers.Serializer[None]):
    text = serializers.CharField(trim_whitespace=False, help_text="The file, as YAML or JSON.")
    scheme = serializers.ChoiceField(glue.SCHEMES, required=False, help_text="Makes it a GLUE file.")
    team = serializers.CharField(required=False, help_text="Counts if the file names none.")


class RetrySerializer(serializers.Serializer[None]):
    step = serializers.CharField()
    checkpoint = serializers.IntegerField(
        required=False, help_text="Default: each for which the step failed."
    )


class PipelineView(ApiView):
    serializer_class = PipelineDetailSerializer

    def planned(self) -> Plan:
        given = self.body(PipelineFileSerializer)
        return glue.plan(self.user, **given) if "scheme" in given else plan(self.user, **given)


class PipelineList(PipelineView):
    serializer_class = PipelineSerializer  # type: ignore[assignment]

    @extend_schema(operation_id="list_pipelines", responses=PipelineSerializer(many=True))
    def get(self, request: Request) -> Response:
        return self.page(Pipeline.objects.visible_to(self.user).for_lists())

    @extend_schema(
        operation_id="start_pipeline",
        request=PipelineFileSerializer,
        responses={201: PipelineDetailSerializer},
    )
    def post(self, request: Request) -> Response:
        pipeline = actions.start(self.user, self.planned())
        return Response(PipelineDetailSerializer(pipeline, context={"request": request}).data, status=201)


class PipelinePlan(PipelineView):
    @extend_schema(
        operation_id="plan_pipeline", request=PipelineFileSerializer, responses=PipelinePlanSerializer
    )
    def post(self, request: Request) -> Response:
        """Check a file and say what it would make. Launches nothing."""
        return Response(PipelinePlanSerializer(self.planned()).data)


class PipelineDetail(PipelineView):
    @extend_schema(operation_id="get_pipeline")
    def get(self, request: Request, pipeline_id: int) -> Response:
        return Response(self.get_serializer(visible_pipeline(self.user, pipeline_id)).data)


class PipelineKill(PipelineView):
    @extend_schema(operation_id="kill_pipeline", request=None)
    def post(self, request: Request, pipeline_id: int) -> Response:
        """Kill its jobs, and submit no more. Harmless to repeat."""
        actions.kill(self.user, pipeline := visible_pipeline(self.user, pipeline_id))
        return Response(self.get_serializer(pipeline).data)


class PipelineRetry(PipelineView):
    @extend_schema(operation_id="retry_pipeline_step", request=RetrySerializer)
    def post(self, request: Request, pipeline_id: int) -> Response:
        """Submit a new job for a step that failed or was killed."""
        pipeline = visible_pipeline(self.user, pipeline_id)
        actions.retry(self.user, pipeline, **self.body(RetrySerializer))
        return Response(self.get_serializer(pipeline).data)


class GlueTable(PipelineView):
    @extend_schema(operation_id="get_glue_table_csv", responses={(200, "text/csv"): OpenApiTypes.STR})
    def get(self, request: Request, pipeline_id: int) -> HttpResponse:
        """A missing score is an empty cell. The last column names the columns that are partial."""
        pipeline = visible_pipeline(self.user, pipeline_id)
        if (rows := scores.table(pipeline, survey(pipeline).cells)) is None:
            raise Http404(f"Pipeline {pipeline_id} does not fine-tune on GLUE, so it has no table.")
        lines = [
            [
                *(row.checkpoint, row.step),
                *(score.value and round(score.value, 4) for score in row.scores.values()),
                " ".join(title for title, score in row.scores.items() if score.partial),
            ]
            for row in rows
        ]
        return csv_response(
            f"glue-{pipeline_id}.csv", [["checkpoint", "step", *scores.COLUMNS, "partial"], *lines]
        )


urlpatterns = [
    path("pipelines/", PipelineList.as_view(), name="pipelines"),
    path("pipelines/plan/", PipelinePlan.as_view(), name="pipeline-plan"),
    path("pipelines/<int:pipeline_id>/", PipelineDetail.as_view(), name="pipeline"),
    path("pipelines/<int:pipeline_id>/kill/", PipelineKill.as_view(), name="pipeline-kill"),
    path("pipelines/<int:pipeline_id>/retry/", PipelineRetry.as_view(), name="pipeline-retry"),
    path("pipelines/<int:pipeline_id>/table.csv", GlueTable.as_view(), name="pipeline-table"),
]
