from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.storage.actions import datasets
from jobs.storage.models import Dataset, DatasetVersion
from webapp import places
from webapp.api.base import ApiView, NameFilter
from webapp.api.files import reading_routes
from webapp.api.jobs import MountingJobs
from webapp.api.version_json import VersionSerializer
from webapp.lookups import visible_dataset, visible_dataset_version


class DatasetVersionSerializer(VersionSerializer):
    in_place = serializers.SerializerMethodField(help_text="A folder of the server, used where it lies.")

    def get_in_place(self, version: DatasetVersion) -> bool:
        return bool(version.server_path)


class DatasetSerializer(serializers.ModelSerializer[Dataset]):
    team = serializers.CharField()
    owner = serializers.CharField()
    versions = DatasetVersionSerializer(many=True, help_text="Newest first.")

    class Meta:
        model = Dataset
        fields = ["id", "name", "team", "owner", "description", "created_at", "versions"]


class DescriptionSerializer(serializers.Serializer[Any]):
    description = serializers.CharField(allow_blank=True, max_length=10_000)


class ServerFolderSerializer(serializers.Serializer[Any]):
    dataset = serializers.CharField(source="name")
    path = serializers.CharField()
    team = serializers.CharField(default=None)


class DatasetList(ApiView):
    serializer_class = DatasetSerializer

    @extend_schema(
        operation_id="list_datasets", parameters=[NameFilter], responses=DatasetSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        rows = Dataset.objects.visible_to(self.user).filter(**self.query(NameFilter))
        return self.page(rows.select_related("team", "owner").prefetch_related("versions__owner"))


class FolderRegistration(ApiView):
    @extend_schema(
        operation_id="register_folder",
        request=ServerFolderSerializer,
        responses={201: DatasetVersionSerializer},
    )
    def post(self, request: Request) -> Response:
        """For the server's admins: make one of its folders a dataset's next version, without a copy."""
        version = datasets.register_folder(self.user, **self.body(ServerFolderSerializer))
        return Response(DatasetVersionSerializer(version).data, 201)


class DatasetDetail(ApiView):
    @extend_schema(operation_id="get_dataset", responses=DatasetSerializer)
    def get(self, request: Request, dataset_id: int) -> Response:
        return Response(DatasetSerializer(visible_dataset(self.user, dataset_id)).data)

    @extend_schema(operation_id="update_dataset", request=DescriptionSerializer, responses=DatasetSerializer)
    def patch(self, request: Request, dataset_id: int) -> Response:
        dataset = visible_dataset(self.user, dataset_id)
        datasets.describe(self.user, dataset, **self.body(DescriptionSerializer))
        return Response(DatasetSerializer(dataset).data)

    @extend_schema(operation_id="delete_dataset", responses={204: None})
    def delete(self, request: Request, dataset_id: int) -> Response:
        """With all its versions. 409 while a job that has not ended mounts one."""
        datasets.delete(self.user, visible_dataset(self.user, dataset_id))
        return Response(status=204)


class DatasetVersionDetail(ApiView):
    @extend_schema(operation_id="get_dataset_version", responses=DatasetVersionSerializer)
    def get(self, request: Request, dataset_id: int, number: int) -> Response:
        return Response(DatasetVersionSerializer(visible_dataset_version(self.user, dataset_id, number)).data)

    @extend_schema(operation_id="delete_dataset_version", responses={204: None})
    def delete(self, request: Request, dataset_id: int, number: int) -> Response:
        """409 while a job that has not ended mounts it."""
        datasets.delete_version(self.user, visible_dataset_version(self.user, dataset_id, number))
        return Response(status=204)


_VERSION = "datasets/<int:dataset_id>/versions/<int:number>/"
urlpatterns = [
    path("datasets/", DatasetList.as_view(), name="datasets"),
    path("datasets/register/", FolderRegistration.as_view(), name="dataset-register"),
    path("datasets/<int:dataset_id>/", DatasetDetail.as_view(), name="dataset"),
    path(_VERSION, DatasetVersionDetail.as_view(), name="dataset-version"),
    path(
        _VERSION + "jobs/",
        MountingJobs.as_view(kind="dataset", find=visible_dataset_version),
        name="dataset-jobs",
    ),
    *reading_routes(_VERSION + "files", "dataset", visible_dataset_version, places.of_dataset),
]
