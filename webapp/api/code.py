"""Folders of code, as `runyard job run --code` sends them."""

from typing import Any

from django.conf import settings
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.runs.code import upload_of
from jobs.storage.actions import code
from jobs.storage.models import CodeUpload
from training.supervisor.code_archive import MAX_ENTRIES
from webapp.api.base import ApiView
from webapp.api.downloads import attachment, blocks_of
from webapp.api.job_json import NullIfBlank
from webapp.lookups import visible_job


class CodeUploadSerializer(serializers.ModelSerializer[CodeUpload]):
    team = serializers.CharField()
    owner = serializers.CharField()
    commit = NullIfBlank(allow_null=True, help_text="What was checked out in the folder.")

    class Meta:
        model = CodeUpload
        fields = ["id", "digest", "files", "size", "commit", "dirty", "team", "owner", "created_at"]


class TeamQuery(serializers.Serializer[Any]):
    team = serializers.CharField(required=False)


class CodeOfferSerializer(TeamQuery):
    digest = serializers.RegexField("^[0-9a-f]{64}$", help_text="SHA-256 of the tar before compression.")


class HeldCodeSerializer(serializers.Serializer[Any]):
    upload = CodeUploadSerializer(allow_null=True, help_text="Null if it must be sent.")


class CodeLimitsSerializer(serializers.Serializer[Any]):
    size = serializers.IntegerField(help_text="Of all files together, in bytes.")
    files = serializers.IntegerField()


class CodeList(ApiView):
    serializer_class = CodeUploadSerializer

    @extend_schema(
        operation_id="list_code", parameters=[TeamQuery], responses=CodeUploadSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        rows, team = CodeUpload.objects.visible_to(self.user), self.query(TeamQuery).get("team")
        return self.page((rows.filter(team__name=team) if team else rows).select_related("team", "owner"))

    @extend_schema(
        operation_id="put_code",
        parameters=[TeamQuery],
        request={"application/gzip": OpenApiTypes.BINARY},
        responses={201: CodeUploadSerializer},
    )
    def put(self, request: Request) -> Response:
        """A gzipped tar of files, folders and symbolic links. Its digest goes in a spec's `code.upload`."""
        upload = code.receive(self.user, request.read, **self.query(TeamQuery))
        return Response(CodeUploadSerializer(upload).data, 201)


class CodeLimits(ApiView):
    @extend_schema(operation_id="get_code_limits", responses=CodeLimitsSerializer)
    def get(self, request: Request) -> Response:
        return Response({"size": settings.RUNYARD_CODE_LIMIT, "files": MAX_ENTRIES})


class CodeOffer(ApiView):
    @extend_schema(operation_id="offer_code", request=CodeOfferSerializer, responses=HeldCodeSerializer)
    def post(self, request: Request) -> Response:
        """Ask whether the team has a folder already."""
        held = code.offer(self.user, **self.body(CodeOfferSerializer))
        return Response(HeldCodeSerializer({"upload": held}).data)


class CodeDetail(ApiView):
    @extend_schema(operation_id="delete_code", responses={204: None})
    def delete(self, request: Request, code_id: int) -> Response:
        """Refused while a job that has not ended uses it."""
        code.delete(self.user, get_object_or_404(CodeUpload.objects.visible_to(self.user), pk=code_id))
        return Response(status=204)


class JobCode(ApiView):
    @extend_schema(
        operation_id="download_job_code", responses={(200, "application/gzip"): OpenApiTypes.BINARY}
    )
    def get(self, request: Request, job_id: int) -> HttpResponseBase:
        """The folder that was sent for the job."""
        job = visible_job(self.user, job_id)
        if (upload := upload_of(job)) is None:
            raise NotFound(f"No folder was sent for job {job.pk}, or it has been deleted.")
        size = upload.archive.stat().st_size
        blocks = blocks_of(upload.archive.open("rb"), size)
        response = attachment(blocks, "application/gzip", f"job-{job.pk}-code.tar.gz")
        response["Content-Length"] = size
        return response


urlpatterns = [
    path("code/", CodeList.as_view(), name="code-uploads"),
    path("code/limits/", CodeLimits.as_view(), name="code-limits"),
    path("code/offer/", CodeOffer.as_view(), name="code-offer"),
    path("code/<int:code_id>/", CodeDetail.as_view(), name="code-upload"),
    path("jobs/<int:job_id>/code/", JobCode.as_view(), name="job-code"),
]
