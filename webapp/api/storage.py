"""Datasets, the uploads that make their versions, and workspaces."""

import io
from typing import Any
from uuid import UUID

from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.storage.actions import datasets, uploads, workspaces
from jobs.storage.models import Dataset, DatasetVersion, Upload, Workspace
from runyard.errors import SpecError
from webapp.api.base import ApiView, NameFilter

_FILE_BODY = {"application/octet-stream": OpenApiTypes.BINARY}


class VersionSerializer(serializers.ModelSerializer[DatasetVersion]):
    version = serializers.IntegerField(source="number")

    class Meta:
        model = DatasetVersion
        fields = ["version", "files", "size", "created_at"]


class DatasetSerializer(serializers.ModelSerializer[Dataset]):
    team = serializers.CharField()
    owner = serializers.CharField()
    versions = VersionSerializer(many=True, help_text="Newest first.")

    class Meta:
        model = Dataset
        fields = ["id", "name", "team", "owner", "created_at", "versions"]


class UploadSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(read_only=True)
    dataset = serializers.CharField(source="name")
    team = serializers.CharField(default=None)


class WorkspaceSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField()
    team = serializers.CharField(default=None)
    owner = serializers.CharField(read_only=True)
    created_at = serializers.DateTimeField(read_only=True)


class DatasetList(ApiView):
    serializer_class = DatasetSerializer

    @extend_schema(
        operation_id="list_datasets", parameters=[NameFilter], responses=DatasetSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        rows = Dataset.objects.visible_to(self.user).filter(**self.query(NameFilter))
        return self.page(rows.select_related("team", "owner").prefetch_related("versions"))


class UploadList(ApiView):
    @extend_schema(operation_id="begin_upload", request=UploadSerializer, responses={201: UploadSerializer})
    def post(self, request: Request) -> Response:
        """Begin a dataset's next version: put its files, then finish it."""
        body = self.body(UploadSerializer)
        upload = uploads.begin(self.user, body["name"], body["team"])
        return Response(UploadSerializer(upload).data, 201)


class FileReceiver(ApiView):
    def receive(self, target: Upload | Workspace, path: str) -> Response:
        if "Content-Length" not in self.request.headers and "Transfer-Encoding" in self.request.headers:
            # DRF would pass such a body on as empty.
            raise SpecError({"body": "Send the file with a Content-Length."})
        target.volume.write(path, self.request.stream or io.BytesIO())
        return Response(status=204)


class UploadFile(FileReceiver):
    @extend_schema(operation_id="put_upload_file", request=_FILE_BODY, responses={204: None})
    def put(self, request: Request, upload_id: UUID, path: str) -> Response:
        return self.receive(get_object_or_404(Upload.objects.visible_to(self.user), pk=upload_id), path)


class UploadFinish(ApiView):
    @extend_schema(operation_id="finish_upload", request=None, responses={201: VersionSerializer})
    def post(self, request: Request, upload_id: UUID) -> Response:
        upload = get_object_or_404(Upload.objects.visible_to(self.user), pk=upload_id)
        return Response(VersionSerializer(datasets.finish_upload(self.user, upload)).data, 201)


class WorkspaceList(ApiView):
    serializer_class = WorkspaceSerializer

    @extend_schema(
        operation_id="list_workspaces", parameters=[NameFilter], responses=WorkspaceSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        rows = Workspace.objects.visible_to(self.user).filter(**self.query(NameFilter))
        return self.page(rows.select_related("team", "owner"))

    @extend_schema(operation_id="create_workspace", responses={201: WorkspaceSerializer})
    def post(self, request: Request) -> Response:
        workspace = workspaces.create(self.user, **self.body(WorkspaceSerializer))
        return Response(WorkspaceSerializer(workspace).data, 201)


class WorkspaceFile(FileReceiver):
    @extend_schema(operation_id="put_workspace_file", request=_FILE_BODY, responses={204: None})
    def put(self, request: Request, workspace_id: int, path: str) -> Response:
        return self.receive(get_object_or_404(Workspace.objects.visible_to(self.user), pk=workspace_id), path)
