"""Imports, copies and exports. Each request only queues one."""

from typing import Any
from uuid import UUID

from django.urls import path, reverse
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.transfers import actions
from jobs.transfers.models import Transfer, TransferState
from webapp.api.base import ApiView
from webapp.api.job_json import NullIfBlank
from webapp.lookups import visible_job, visible_transfer, visible_upload

_MAX_ID = 2**63 - 1


class TransferResultSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField(help_text="dataset or model.")
    name = serializers.CharField()
    version = serializers.IntegerField()
    files = serializers.IntegerField()
    size = serializers.IntegerField()


class TransferSerializer(serializers.ModelSerializer[Transfer]):
    kind = serializers.CharField(help_text="import, unpack, to-dataset, to-model or export.")
    state = serializers.CharField(help_text="queued, running, succeeded, failed or cancelled.")
    stage = NullIfBlank(allow_null=True, help_text="What a running transfer's counts are of.")
    team = serializers.CharField()
    owner = serializers.CharField()
    error = NullIfBlank(allow_null=True)
    note = NullIfBlank(allow_null=True, help_text="What was left out or guessed.")
    result = TransferResultSerializer(allow_null=True, help_text="The version that it made.")
    url = serializers.SerializerMethodField()

    class Meta:
        model = Transfer
        fields = [
            *("id", "kind", "state", "stage", "team", "owner", "source", "target", "job"),
            *("done_bytes", "total_bytes", "done_files", "total_files", "error", "note", "result"),
            *("created_at", "started_at", "ended_at", "url"),
        ]

    def get_url(self, transfer: Transfer) -> str:
        return self.context["request"].build_absolute_uri(reverse("transfer", args=[transfer.pk]))


class TransferFilter(serializers.Serializer[Any]):
    state = serializers.ChoiceField(TransferState.values, required=False)
    team = serializers.CharField(required=False, source="team__name")
    job = serializers.IntegerField(required=False, min_value=1, max_value=_MAX_ID)


class UnpackSerializer(serializers.Serializer[Any]):
    encoding = serializers.CharField(
        default="", allow_blank=True, max_length=40, help_text="Of names that are not UTF-8, such as cp932."
    )


class ImportSerializer(UnpackSerializer):
    dataset = serializers.CharField()
    source = serializers.CharField(help_text="s3://, https://, http:// or hf://datasets/OWNER/NAME.")  # type: ignore[assignment]
    team = serializers.CharField(default=None, allow_null=True)
    unpack = serializers.BooleanField(default=True, help_text="Whether to unpack a single zip or tar.")


class _PartOfResults(serializers.Serializer[Any]):
    path = serializers.CharField(
        default="", allow_blank=True, trim_whitespace=False, help_text="Only this file or folder."
    )


@extend_schema_field({"oneOf": [{"type": "integer"}, {"type": "string", "enum": ["latest"]}]})
class _StepField(serializers.IntegerField):
    default_error_messages = {"invalid": 'Give a step, or "latest".'}

    def to_internal_value(self, data: Any) -> Any:
        return data if data == "latest" else super().to_internal_value(data)


class ToDatasetSerializer(_PartOfResults):
    dataset = serializers.CharField()


class ToModelSerializer(_PartOfResults):
    model = serializers.CharField()
    checkpoint = _StepField(default=None, allow_null=True, help_text="Instead of a path.")


class ExportSerializer(_PartOfResults):
    url = serializers.CharField(help_text="A folder, as in s3://runs/bert.")


class _TransferView(ApiView):
    serializer_class = TransferSerializer

    def answer(self, transfer: Transfer, status: int = 202) -> Response:
        return Response(self.get_serializer(transfer).data, status)


_QUEUED = {202: TransferSerializer}


class Imports(_TransferView):
    @extend_schema(operation_id="import_dataset", request=ImportSerializer, responses=_QUEUED)
    def post(self, request: Request) -> Response:
        body = self.body(ImportSerializer)
        return self.answer(actions.import_dataset(self.user, body.pop("dataset"), **body))


class UploadUnpack(_TransferView):
    @extend_schema(operation_id="unpack_upload", request=UnpackSerializer, responses=_QUEUED)
    def post(self, request: Request, upload_id: UUID) -> Response:
        """Instead of finishing it: the contents of its one file, a zip or tar, become the version."""
        upload = visible_upload(self.user, upload_id)
        return self.answer(actions.unpack_upload(self.user, upload, **self.body(UnpackSerializer)))


class ToDataset(_TransferView):
    @extend_schema(operation_id="results_to_dataset", request=ToDatasetSerializer, responses=_QUEUED)
    def post(self, request: Request, job_id: int) -> Response:
        job, body = visible_job(self.user, job_id), self.body(ToDatasetSerializer)
        return self.answer(actions.results_to_dataset(self.user, job, body.pop("dataset"), **body))


class ToModel(_TransferView):
    @extend_schema(operation_id="results_to_model", request=ToModelSerializer, responses=_QUEUED)
    def post(self, request: Request, job_id: int) -> Response:
        job, body = visible_job(self.user, job_id), self.body(ToModelSerializer)
        return self.answer(actions.results_to_model(self.user, job, body.pop("model"), **body))


class Export(_TransferView):
    @extend_schema(operation_id="export_results", request=ExportSerializer, responses=_QUEUED)
    def post(self, request: Request, job_id: int) -> Response:
        job = visible_job(self.user, job_id)
        return self.answer(actions.export_results(self.user, job, **self.body(ExportSerializer)))


class TransferList(_TransferView):
    @extend_schema(
        operation_id="list_transfers", parameters=[TransferFilter], responses=TransferSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        rows = Transfer.objects.visible_to(self.user).with_names()
        return self.page(rows.filter(**self.query(TransferFilter)))


class TransferDetail(_TransferView):
    @extend_schema(operation_id="get_transfer")
    def get(self, request: Request, transfer_id: int) -> Response:
        return self.answer(visible_transfer(self.user, transfer_id), 200)


class TransferCancel(_TransferView):
    @extend_schema(operation_id="cancel_transfer", request=None)
    def post(self, request: Request, transfer_id: int) -> Response:
        transfer = visible_transfer(self.user, transfer_id)
        actions.cancel(self.user, transfer)
        return self.answer(transfer, 200)


class TransferRetry(_TransferView):
    @extend_schema(operation_id="retry_transfer", request=None, responses=_QUEUED)
    def post(self, request: Request, transfer_id: int) -> Response:
        transfer = visible_transfer(self.user, transfer_id)
        actions.retry(self.user, transfer)
        return self.answer(transfer)


urlpatterns = [
    path("imports/", Imports.as_view(), name="imports"),
    path("uploads/<uuid:upload_id>/unpack/", UploadUnpack.as_view(), name="upload-unpack"),
    path("jobs/<int:job_id>/to-dataset/", ToDataset.as_view(), name="to-dataset"),
    path("jobs/<int:job_id>/to-model/", ToModel.as_view(), name="to-model"),
    path("jobs/<int:job_id>/export/", Export.as_view(), name="export"),
    path("transfers/", TransferList.as_view(), name="transfers"),
    path("transfers/<int:transfer_id>/", TransferDetail.as_view(), name="transfer"),
    path("transfers/<int:transfer_id>/cancel/", TransferCancel.as_view(), name="transfer-cancel"),
    path("transfers/<int:transfer_id>/retry/", TransferRetry.as_view(), name="transfer-retry"),
]
