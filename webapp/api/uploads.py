"""Uploads, which become the versions of datasets and models."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.actions import team_to_work_in
from jobs.registry import actions as registry
from jobs.registry.models import ModelVersion
from jobs.runs.models import Job
from jobs.storage.actions import datasets, uploads
from jobs.storage.models import DatasetVersion, Upload, UploadKind
from jobs.storage.volumes import Volume
from runyard.errors import SpecError
from webapp.api.base import ApiView
from webapp.api.receiving import Plan, PutBundle, PutFile
from webapp.api.version_json import VersionSerializer
from webapp.lookups import visible_upload

MAX_EARLIER_UPLOADS = 3


class NewUploadSerializer(serializers.Serializer[Any]):
    dataset = serializers.CharField(required=False)
    model = serializers.CharField(required=False)
    team = serializers.CharField(default=None)
    version = serializers.IntegerField(
        default=None, min_value=1, max_value=999_999_999, help_text="Of a model."
    )
    job = serializers.IntegerField(default=None, min_value=1, help_text="The job that made the model.")


class UploadSerializer(serializers.Serializer[Upload]):
    id = serializers.UUIDField()
    dataset = serializers.SerializerMethodField()
    model = serializers.SerializerMethodField()
    team = serializers.CharField()
    created_at = serializers.DateTimeField()

    def get_dataset(self, upload: Upload) -> str | None:
        return upload.name if upload.kind == UploadKind.DATASET else None

    def get_model(self, upload: Upload) -> str | None:
        return upload.name if upload.kind == UploadKind.MODEL else None


class UploadList(ApiView):
    @extend_schema(
        operation_id="begin_upload", request=NewUploadSerializer, responses={201: UploadSerializer}
    )
    def post(self, request: Request) -> Response:
        """Begin the next version of a dataset or a model: put its files, then finish it."""
        body = self.body(NewUploadSerializer)
        if ("dataset" in body) == ("model" in body):
            raise SpecError({"dataset": "Name either a dataset or a model."})
        if "dataset" in body:
            if body["version"] or body["job"]:
                raise SpecError({"dataset": "Only a model takes a version number or a job."})
            upload = uploads.begin(self.user, body["dataset"], body["team"])
        else:
            team = team_to_work_in(self.user, body["team"])
            if body["job"] and not Job.objects.filter(team=team, pk=body["job"]).exists():
                raise SpecError({"job": f"The team {team} has no job {body['job']}."})
            upload = registry.begin_upload(
                self.user, body["model"], team.name, number=body["version"], job_id=body["job"]
            )
        return Response(UploadSerializer(upload).data, 201)


class UploadDetail(ApiView):
    @extend_schema(operation_id="discard_upload", responses={204: None})
    def delete(self, request: Request, upload_id: UUID) -> Response:
        uploads.discard(visible_upload(self.user, upload_id))
        return Response(status=204)


class UploadPlan(Plan):
    def earlier_volumes(self) -> Sequence[Volume]:
        """The sender's interrupted tries, and the newest version."""
        upload = self.found()
        tries = Upload.objects.filter(owner=self.user, team=upload.team, kind=upload.kind, name=upload.name)
        newest: DatasetVersion | ModelVersion | None
        if upload.kind == UploadKind.MODEL:
            newest = ModelVersion.objects.filter(model__team=upload.team, model__name=upload.name).first()
        else:
            versions = DatasetVersion.objects.filter(dataset__team=upload.team, dataset__name=upload.name)
            newest = versions.filter(server_path="").first()
        holders = [*tries.exclude(pk=upload.pk).order_by("-created_at")[:MAX_EARLIER_UPLOADS], newest]
        return [holder.volume for holder in holders if holder]


class UploadFinish(ApiView):
    @extend_schema(operation_id="finish_upload", request=None, responses={201: VersionSerializer})
    def post(self, request: Request, upload_id: UUID) -> Response:
        upload = visible_upload(self.user, upload_id)
        actions = registry if upload.kind == UploadKind.MODEL else datasets
        return Response(VersionSerializer(actions.finish_upload(self.user, upload)).data, 201)


_UPLOAD = "uploads/<uuid:upload_id>/"
_FOLDER = {"kind": "upload", "find": visible_upload}
urlpatterns = [
    path("uploads/", UploadList.as_view(), name="uploads"),
    path(_UPLOAD, UploadDetail.as_view(), name="upload"),
    path(_UPLOAD + "files.plan", UploadPlan.as_view(**_FOLDER), name="upload-plan"),
    path(_UPLOAD + "files.bundle", PutBundle.as_view(**_FOLDER), name="upload-bundle"),
    path(_UPLOAD + "files/<file:path>", PutFile.as_view(**_FOLDER), name="upload-file"),
    path(_UPLOAD + "finish/", UploadFinish.as_view(), name="upload-finish"),
]
