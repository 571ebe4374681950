from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.registry import actions
from jobs.registry.models import DETAILS, Model, ModelVersion
from jobs.telemetry.columns import json_number
from webapp import places
from webapp.api.base import ApiView, NameFilter
from webapp.api.files import reading_routes
from webapp.api.jobs import MountingJobs
from webapp.api.version_json import VersionSerializer
from webapp.lineage import lineage_of
from webapp.lookups import visible_model, visible_model_version


class ModelVersionSerializer(VersionSerializer):
    job = serializers.IntegerField(source="job_id", allow_null=True, help_text="The job that made it.")
    step = serializers.IntegerField(allow_null=True, help_text="Of the checkpoint that it was.")


class ModelLineageSerializer(ModelVersionSerializer):
    commits = serializers.ListField(
        child=serializers.DictField(),
        read_only=True,
        help_text="`{repository, commit}`, `{upload, commit, dirty}` or `{workspace, commit}`",
    )
    datasets = serializers.ListField(
        child=serializers.DictField(), read_only=True, help_text="`{name, version}`"
    )
    metrics = serializers.DictField(read_only=True, help_text="The last value of each of the job's series.")

    def to_representation(self, version: ModelVersion) -> dict[str, Any]:
        lineage = lineage_of(version)
        metrics = {name: json_number(value) for name, value in lineage.metrics.items()}
        return ModelVersionSerializer(version).data | {
            "commits": lineage.commits,
            "datasets": lineage.datasets,
            "metrics": metrics,
        }


class ModelSerializer(serializers.ModelSerializer[Model]):
    team = serializers.CharField()
    owner = serializers.CharField()
    versions = ModelVersionSerializer(many=True, help_text="Newest first.")

    class Meta:
        model = Model
        fields = ["id", "name", "team", "owner", *DETAILS, "created_at", "versions"]


class ModelDetailsSerializer(serializers.Serializer[Any]):
    application = serializers.CharField(required=False, allow_blank=True, max_length=100)
    format = serializers.CharField(required=False, allow_blank=True, max_length=100)
    framework = serializers.CharField(required=False, allow_blank=True, max_length=100)
    precision = serializers.CharField(required=False, allow_blank=True, max_length=100)
    description = serializers.CharField(required=False, allow_blank=True, max_length=10_000)


class NewModelSerializer(ModelDetailsSerializer):
    name = serializers.CharField()
    team = serializers.CharField(default=None)


class ModelList(ApiView):
    serializer_class = ModelSerializer

    @extend_schema(operation_id="list_models", parameters=[NameFilter], responses=ModelSerializer(many=True))
    def get(self, request: Request) -> Response:
        rows = Model.objects.visible_to(self.user).filter(**self.query(NameFilter))
        return self.page(rows.select_related("team", "owner").prefetch_related("versions__owner"))

    @extend_schema(operation_id="create_model", request=NewModelSerializer, responses={201: ModelSerializer})
    def post(self, request: Request) -> Response:
        return Response(ModelSerializer(actions.create(self.user, **self.body(NewModelSerializer))).data, 201)


class ModelDetail(ApiView):
    @extend_schema(operation_id="get_model", responses=ModelSerializer)
    def get(self, request: Request, model_id: int) -> Response:
        return Response(ModelSerializer(visible_model(self.user, model_id)).data)

    @extend_schema(operation_id="update_model", request=ModelDetailsSerializer, responses=ModelSerializer)
    def patch(self, request: Request, model_id: int) -> Response:
        model = visible_model(self.user, model_id)
        actions.update(self.user, model, **self.body(ModelDetailsSerializer))
        return Response(ModelSerializer(model).data)

    @extend_schema(operation_id="delete_model", responses={204: None})
    def delete(self, request: Request, model_id: int) -> Response:
        """With all its versions. 409 while a job that has not ended mounts one."""
        actions.delete(self.user, visible_model(self.user, model_id))
        return Response(status=204)


class ModelVersionDetail(ApiView):
    @extend_schema(operation_id="get_model_version", responses=ModelLineageSerializer)
    def get(self, request: Request, model_id: int, number: int) -> Response:
        return Response(ModelLineageSerializer(visible_model_version(self.user, model_id, number)).data)

    @extend_schema(operation_id="delete_model_version", responses={204: None})
    def delete(self, request: Request, model_id: int, number: int) -> Response:
        """409 while a job that has not ended mounts it."""
        actions.delete_version(self.user, visible_model_version(self.user, model_id, number))
        return Response(status=204)


_VERSION = "models/<int:model_id>/versions/<int:number>/"
urlpatterns = [
    path("models/", ModelList.as_view(), name="models"),
    path("models/<int:model_id>/", ModelDetail.as_view(), name="model"),
    path(_VERSION, ModelVersionDetail.as_view(), name="model-version"),
    path(
        _VERSION + "jobs/", MountingJobs.as_view(kind="model", find=visible_model_version), name="model-jobs"
    ),
    *reading_routes(_VERSION + "files", "model", visible_model_version, places.of_model),
]
