"""Putting files into an upload or a workspace."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.storage import receiving
from jobs.storage.actions import uploads, workspaces
from jobs.storage.models import Upload
from jobs.storage.volumes import Volume
from runyard.errors import SpecError
from runyard.files import bundles
from webapp.api.files import ChecksumField, FolderView

_FILE_BODY = {"application/octet-stream": OpenApiTypes.BINARY}
_MAX_BYTES = 1 << 53


class OfferSerializer(serializers.Serializer[Any]):
    path = serializers.CharField(trim_whitespace=False)
    size = serializers.IntegerField(min_value=0, max_value=_MAX_BYTES)
    checksum = ChecksumField()
    executable = serializers.BooleanField(allow_null=True, default=None)


class OffersSerializer(serializers.Serializer[Any]):
    files = serializers.ListField(child=OfferSerializer(), max_length=bundles.MAX_FILES)


class NeededFileSerializer(serializers.Serializer[Any]):
    path = serializers.CharField()
    offset = serializers.IntegerField(help_text="How much of it has arrived.")


class NeededFilesSerializer(serializers.Serializer[Any]):
    needed = NeededFileSerializer(many=True)


class PartQuery(serializers.Serializer[Any]):
    checksum = ChecksumField(required=False, help_text="Of the whole file. With it, sending can be resumed.")
    size = serializers.IntegerField(required=False, min_value=0, max_value=_MAX_BYTES, help_text="Likewise.")
    offset = serializers.IntegerField(default=0, min_value=0, help_text="Where in the file the body starts.")
    executable = serializers.BooleanField(allow_null=True, default=None)


class ReceivingView(FolderView):
    @contextmanager
    def destination(self) -> Iterator[Volume]:
        target = self.found()
        if isinstance(target, Upload):
            with uploads.writing(target) as volume:
                yield volume
        else:
            yield workspaces.writable_volume(self.user, target)


class Plan(ReceivingView):
    operations = {"POST": "plan_{}_files"}

    @extend_schema(request=OffersSerializer, responses=NeededFilesSerializer)
    def post(self, request: Request, **_: Any) -> Response:
        """Offer files. Those that the server already holds are in place once this answers."""
        with self.destination() as volume:
            offers = [receiving.Offer(**offer) for offer in self.body(OffersSerializer)["files"]]
            needed = receiving.plan(self.user, volume, offers, self.earlier_volumes())
        return Response({"needed": [{"path": path, "offset": offset} for path, offset in needed.items()]})

    def earlier_volumes(self) -> Sequence[Volume]:
        return ()


class PutFile(ReceivingView):
    operations = {"PUT": "put_{}_file"}

    @extend_schema(
        request=_FILE_BODY, parameters=[PartQuery], responses={204: None, 202: NeededFileSerializer}
    )
    def put(self, request: Request, path: str, **_: Any) -> Response:
        """Add or replace a file, whole or not at all. 202 means that more of it is to come."""
        with self.destination() as volume:
            query = self.query(PartQuery)
            if "checksum" not in query:
                if query["offset"] or "size" in query:
                    raise SpecError({"checksum": "A file that is sent in parts needs its checksum."})
                receiving.receive_plain(volume, path, request, query["executable"])
                return Response(status=204)
            length = request.headers.get("Content-Length")
            if "size" not in query and (query["offset"] or not length):
                raise SpecError({"size": "Give the size of the whole file."})
            size = query["size"] if "size" in query else int(length or 0)
            offer = receiving.Offer(path, size, query["checksum"], query["executable"])
            arrived = receiving.receive_part(self.user, volume, offer, query["offset"], request)
        return Response(status=204) if arrived == size else Response({"path": path, "offset": arrived}, 202)


class PutBundle(ReceivingView):
    operations = {"PUT": "put_{}_bundle"}

    @extend_schema(request=_FILE_BODY, responses={204: None})
    def put(self, request: Request, **_: Any) -> Response:
        """Many small files: for each, a JSON line with `path`, `size` and `checksum`, and then its bytes."""
        with self.destination() as volume:
            receiving.receive_bundle(volume, request)
        return Response(status=204)
