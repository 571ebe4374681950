"""Reading a folder. Results, workspaces and versions of datasets and models all have these routes."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from django.http import HttpResponseBase
from django.urls import URLPattern, path
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.storage.previews import preview
from jobs.storage.volumes import Volume
from runyard.files import bundles
from runyard.files.checksums import BLOCK_BYTES, PATTERN, Checksum
from runyard.files.local import is_executable
from webapp.api.base import ApiView
from webapp.api.downloads import file_download, streamed, zip_download
from webapp.places import Place

_BYTES = {(200, "application/octet-stream"): OpenApiTypes.BINARY}


class ChecksumField(serializers.RegexField):
    def __init__(self, **options: Any) -> None:
        advice = "Write xxh128:, sha256: or crc32:, and then the checksum in lower-case hex."
        super().__init__(rf"^(?:{PATTERN.pattern})$", error_messages={"invalid": advice}, **options)


class PathQuery(serializers.Serializer[Any]):
    path = serializers.CharField(default="", allow_blank=True, trim_whitespace=False)


class ListingQuery(PathQuery):
    recursive = serializers.BooleanField(default=False)


class PreviewQuery(PathQuery):
    rows = serializers.IntegerField(default=50, min_value=1, max_value=1000)


class DownloadQuery(serializers.Serializer[Any]):
    checksum = serializers.BooleanField(default=False, help_text="Make the ETag the file's checksum.")


class WantedFileSerializer(serializers.Serializer[Any]):
    path = serializers.CharField(trim_whitespace=False)
    checksum = ChecksumField(required=False, help_text="Of your copy; the file is omitted if it is the same.")


class WantedFilesSerializer(serializers.Serializer[Any]):
    files = serializers.ListField(child=WantedFileSerializer(), max_length=bundles.MAX_FILES)


class EntrySerializer(serializers.Serializer[Any]):
    path = serializers.CharField()
    kind = serializers.ChoiceField(["file", "folder", "other"])
    size = serializers.IntegerField()
    executable = serializers.BooleanField()
    modified_at = serializers.DateTimeField()


class EntriesSerializer(serializers.Serializer[Any]):
    results = EntrySerializer(many=True)


class PreviewSerializer(serializers.Serializer[Any]):
    format = serializers.CharField()
    columns = serializers.ListField(child=serializers.CharField())
    rows = serializers.ListField(child=serializers.ListField(child=serializers.CharField()))
    more = serializers.BooleanField()
    total_rows = serializers.IntegerField(allow_null=True)
    note = serializers.CharField()


class _SchemaByKind(AutoSchema):
    def get_operation_id(self) -> str:
        view: Any = self.view
        return view.operations[self.method].format(view.kind)


class FolderView(ApiView):
    """`kind` and `find` are given with the route. `find` takes the user and the ids in the URL."""

    schema = _SchemaByKind()
    operations: dict[str, str] = {}
    kind = ""
    find: Any = None

    def found(self) -> Any:
        return self.find(self.user, **{name: value for name, value in self.kwargs.items() if name != "path"})


class ReadingView(FolderView):
    place_of: Any = None

    def place(self) -> Place:
        return self.place_of(self.found())


class Listing(ReadingView):
    operations = {"GET": "list_{}_files"}

    @extend_schema(parameters=[ListingQuery], responses=EntriesSerializer)
    def get(self, request: Request, **_: Any) -> Response:
        """A folder's contents, or with `recursive` all files at or under `path`."""
        place, query = self.place(), self.query(ListingQuery)
        with place.reading(query["path"]) as volume:
            one_level = not query["recursive"] and volume.entry(query["path"]).kind == "folder"
            entries = list((volume.entries if one_level else volume.walk)(query["path"]))
        return Response(EntriesSerializer({"results": entries}).data)


class File(ReadingView):
    operations = {"GET": "download_{}_file"}

    @extend_schema(parameters=[DownloadQuery], responses=_BYTES)
    def get(self, request: Request, path: str, **_: Any) -> HttpResponseBase:
        """Honours Range, If-Range and If-None-Match."""
        with self.place().reading(path) as volume:
            return file_download(request, volume, path, self.query(DownloadQuery)["checksum"])


class Archive(ReadingView):
    operations = {"GET": "download_{}_zip"}

    @extend_schema(parameters=[PathQuery], responses={(200, "application/zip"): OpenApiTypes.BINARY})
    def get(self, request: Request, **_: Any) -> HttpResponseBase:
        place, path = self.place(), self.query(PathQuery)["path"]
        with place.reading(path) as volume:
            name = volume.entry(path).name
            return zip_download(
                volume, path, f"{place.filename.removesuffix('-results')}-{name}" if name else place.filename
            )


class Bundle(ReadingView):
    operations = {"POST": "download_{}_bundle"}

    @extend_schema(request=WantedFilesSerializer, responses=_BYTES)
    def post(self, request: Request, **_: Any) -> HttpResponseBase:
        """Many small files in one answer: for each, a line of JSON and then `size` bytes."""
        with self.place().reading("") as volume:
            wanted = self.body(WantedFilesSerializer)["files"]
            return streamed(_frames(volume, wanted), "application/octet-stream")


class Preview(ReadingView):
    operations = {"GET": "preview_{}_file"}

    @extend_schema(parameters=[PreviewQuery], responses=PreviewSerializer)
    def get(self, request: Request, **_: Any) -> Response:
        """The first rows of a table, or the first lines of a text."""
        place, query = self.place(), self.query(PreviewQuery)
        with place.reading(query["path"]) as volume:
            return Response(asdict(preview(volume, query["path"], query["rows"])))


def reading_routes(
    prefix: str,
    kind: str,
    find: Callable[..., Any],
    place_of: Callable[[Any], Place],
    file: type[File] = File,
    bundle: type[Bundle] = Bundle,
    listing: type[Listing] = Listing,
) -> list[URLPattern]:
    views: dict[str, tuple[str, type[ReadingView]]] = {
        "files": ("/", listing),
        "file": ("/<file:path>", file),
        "archive": (".zip", Archive),
        "bundle": (".bundle", bundle),
        "preview": (".preview", Preview),
    }
    return [
        path(prefix + ending, view.as_view(kind=kind, find=find, place_of=place_of), name=f"{kind}-{name}")
        for name, (ending, view) in views.items()
    ]


def _frames(volume: Volume, wanted: list[dict[str, str]]) -> Iterator[bytes]:
    gathered = bytearray()
    for each in wanted:
        gathered += _frame(volume, each["path"], each.get("checksum"))
        if len(gathered) >= BLOCK_BYTES:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered)


def _frame(volume: Volume, path: str, held: str | None) -> bytes:
    try:
        with volume.open(path) as file:
            status = os.fstat(file.fileno())
            if status.st_size > bundles.MAX_FILE_BYTES:
                return bundles.omission(path, "large")
            content = file.read(status.st_size)
    except PermissionError:
        return bundles.omission(path, "unreadable")
    except OSError:
        return bundles.omission(path, "absent")
    if held and str(Checksum(held).add(content)) == held:
        return bundles.omission(path, "unchanged")
    return bundles.frame(path, content, is_executable(status))
