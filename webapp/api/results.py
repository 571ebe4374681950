"""What a job wrote into its results folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.http import Http404, HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from webapp.api.base import ApiView
from webapp.api.downloads import file_download, zip_download
from webapp.lookups import visible_job


class PathQuery(serializers.Serializer[Any]):
    path = serializers.CharField(default="", allow_blank=True, trim_whitespace=False)


class ListingQuery(PathQuery):
    recursive = serializers.BooleanField(default=False)


class EntrySerializer(serializers.Serializer[Any]):
    path = serializers.CharField()
    kind = serializers.ChoiceField(["file", "folder", "other"])
    size = serializers.IntegerField()
    modified_at = serializers.DateTimeField()


@contextmanager
def _or_not_found(path: str) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise Http404(f'The job made "{path}" unreadable.') from None
    except OSError:
        raise Http404(f'The results hold no "{path}".') from None


class ResultList(ApiView):
    @extend_schema(
        operation_id="list_results",
        parameters=[ListingQuery],
        responses=inline_serializer("Results", {"results": EntrySerializer(many=True)}),
    )
    def get(self, request: Request, job_id: int) -> Response:
        results = visible_job(self.user, job_id).results
        query = self.query(ListingQuery)
        with _or_not_found(query["path"]):
            entries = list((results.walk if query["recursive"] else results.entries)(query["path"]))
        return Response({"results": EntrySerializer(entries, many=True).data})


class ResultFile(ApiView):
    @extend_schema(
        operation_id="download_result", responses={(200, "application/octet-stream"): OpenApiTypes.BINARY}
    )
    def get(self, request: Request, job_id: int, path: str) -> HttpResponseBase:
        results = visible_job(self.user, job_id).results
        with _or_not_found(path):
            return file_download(request, results, path)


class ResultArchive(ApiView):
    @extend_schema(
        operation_id="download_results",
        parameters=[PathQuery],
        responses={(200, "application/zip"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request, job_id: int) -> HttpResponseBase:
        results = visible_job(self.user, job_id).results
        path = self.query(PathQuery)["path"]
        with _or_not_found(path):
            return zip_download(results, path, f"job-{job_id}-{results.entry(path).name or 'results'}")
