import re
from http import HTTPStatus
from typing import Any

from django.http import Http404, HttpResponse, HttpResponseBase, UnreadablePostError
from django.urls import path, reverse
from django.utils.cache import get_conditional_response
from django.utils.http import http_date
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.storage.actions.workspaces import writable_volume
from jobs.storage.volumes import Entry
from runyard.errors import RunyardError
from webapp.api.base import ApiView
from webapp.api.downloads import file_download
from webapp.dav import addresses, failed_puts, properties
from webapp.dav.authentication import TokenAsPassword
from webapp.dav.errors import Refusal
from webapp.dav.tree import Tree
from webapp.lookups import visible_workspace

READING = ["OPTIONS", "PROPFIND", "GET", "HEAD"]
WRITING = ["PUT", "DELETE", "MKCOL", "MOVE", "COPY", "PROPPATCH"]
_BYTES = "application/octet-stream"


class Dav(ApiView):
    http_method_names = [method.lower() for method in READING + WRITING]
    authentication_classes = [TokenAsPassword, *ApiView.authentication_classes]

    @property
    def allowed_methods(self) -> list[str]:
        """The schema is made from these, and OpenAPI knows no others."""
        return ["GET", "PUT", "DELETE"]

    @property
    def default_response_headers(self) -> dict[str, str]:
        return {"Allow": ", ".join(READING + WRITING)}

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        workspace = visible_workspace(self.user, kwargs["workspace_id"])
        if request.method in WRITING:
            writable_volume(self.user, workspace)
        self.tree = Tree(self.user, workspace)
        self.base = reverse("api:workspace-dav", args=[workspace.pk])
        self.path = addresses.requested_path(request, kwargs.get("path", ""))

    def handle_exception(self, error: Exception) -> Response:
        if isinstance(error, UnreadablePostError):
            error = Refusal(400, "The request was cut short.")
        elif isinstance(error, PermissionError):
            error = Refusal(403, f'The permissions of "{self.path}" keep the server from using it.')
        elif isinstance(error, OSError):
            error = Http404(f'There is no "{self.path}" in the workspace {self.tree.workspace}.')
        return super().handle_exception(error)

    def options(self, request: Any, *_: Any, **__: Any) -> Response:
        self.headers["Allow"] = ", ".join(READING + WRITING * self.tree.workspace.is_writable_by(self.user))
        return Response(headers={"DAV": "1"})

    def propfind(self, request: Request, **_: Any) -> HttpResponse:
        question, entries = properties.read_question(request), [self.tree.get(self.path)]
        depth = self._depth("0", "1", "infinity")
        if entries[0].kind == "folder" and depth != "0":
            if depth == "infinity":
                return properties.infinite_depth_refusal()
            entries += self.tree.children(self.path)
        return properties.multistatus(properties.described(self.base, entry, question) for entry in entries)

    @extend_schema(operation_id="dav_get_file", responses={(200, _BYTES): OpenApiTypes.BINARY})
    def get(self, request: Request, **_: Any) -> HttpResponseBase:
        """Part of a WebDAV server (RFC 4918, class 1) whose top folder is `dav/`.

        It also takes OPTIONS, HEAD, PROPFIND, PROPPATCH, MKCOL, MOVE and COPY, most of which OpenAPI
        cannot describe.
        """
        entry = self.tree.get(self.path)
        if entry.kind == "folder":
            return Response({"detail": "This is a WebDAV folder. List it with PROPFIND, or mount it."})
        response = file_download(request, self.tree.volume, self.path)
        response["Last-Modified"] = http_date(entry.modified_at.timestamp())
        return response

    @extend_schema(
        operation_id="dav_put_file", request={_BYTES: OpenApiTypes.BINARY}, responses={201: None, 204: None}
    )
    def put(self, request: Request, **_: Any) -> Response:
        """Add or replace a file over WebDAV, whole or not at all. Its folder must exist."""
        old = self.tree.find(self.path)
        if old and old.kind == "folder":
            raise Refusal(405, f'"{self.path}" is a folder.')
        if "Content-Range" in request.headers:
            raise Refusal(400, "Send the whole file: a part of one cannot be replaced.")
        self._check_conditions(old)
        try:
            self.tree.put(self.path, request, _number(request.headers.get("Content-Length")) or 0)
        except (RunyardError, OSError):
            if old and request.headers.get("User-Agent", "").startswith("rclone/"):
                failed_puts.note(self._key())
            raise
        failed_puts.take(self._key())
        if (seconds := _time(request.headers.get("X-OC-Mtime"))) is not None:
            self.tree.set_time(self.path, seconds)
        return Response(status=204 if old else 201)

    @extend_schema(operation_id="dav_delete", responses={204: None})
    def delete(self, request: Request, **_: Any) -> Response:
        """Delete a file, or a folder with all that it holds, over WebDAV."""
        entry = self._existing()
        if entry.kind == "folder":
            self._depth("infinity")
        if failed_puts.take(self._key()):
            raise Refusal(
                409, f'A write to "{self.path}" has just failed, so the old file is kept. Try again.'
            )
        self.tree.delete(self.path)
        return Response(status=204)

    def mkcol(self, request: Request, **_: Any) -> Response:
        if request.read(1):
            raise Refusal(415, "MKCOL takes no body.")
        if old := self.tree.find(self.path):
            raise Refusal(405, f'There is already a {old.kind} "{self.path}".')
        self.tree.make_folder(self.path)
        return Response(status=201)

    def move(self, request: Request, **_: Any) -> Response:
        source = self._existing()
        if source.kind == "folder":
            self._depth("infinity")
        destination, status = self._destination()
        self.tree.move(source, destination)
        return Response(status=status)

    def copy(self, request: Request, **_: Any) -> Response:
        source = self._existing()
        destination, status = self._destination()
        self.tree.copy(source, destination, with_contents=self._depth("0", "infinity") != "0")
        return Response(status=status)

    def proppatch(self, request: Request, **_: Any) -> HttpResponse:
        """Only a file's time can be set. Changes are made all together or not at all."""
        entry, changes = self._existing(), properties.read_changes(request)
        seconds = _time(changes.get(properties.SETTABLE_TIME)) if entry.kind == "file" else None
        possible = {} if seconds is None else {properties.SETTABLE_TIME: ""}
        if refused := {name: "" for name in changes if name not in possible}:
            outcome = {HTTPStatus.FORBIDDEN: refused, HTTPStatus.FAILED_DEPENDENCY: possible}
        else:
            self.tree.set_time(self.path, seconds or 0)
            outcome = {HTTPStatus.OK: possible}
        return properties.multistatus([properties.response(self.base, entry, outcome)])

    def _existing(self) -> Entry:
        self._check_conditions(entry := self.tree.get(self.path))
        return entry

    def _check_conditions(self, entry: Entry | None) -> None:
        etag = properties.etag_of(entry) if entry else None
        modified = int(entry.modified_at.timestamp()) if entry else None
        if get_conditional_response(self.request, etag, modified):
            raise Refusal(412, f'"{self.path}" is not as the request expects it to be.')

    def _destination(self) -> tuple[str, int]:
        """Where to, and the status of success."""
        destination = addresses.destination(self.request, self.base)
        exists = self.tree.find(destination) is not None
        overwrite = self.request.headers.get("Overwrite", "T").upper()
        if overwrite not in ("T", "F"):
            raise Refusal(400, "The Overwrite header must be T or F.")
        if exists and overwrite == "F":
            raise Refusal(412, f'There is already a "{destination}".')
        return destination, 204 if exists else 201

    def _depth(self, *allowed: str) -> str:
        depth = self.request.headers.get("Depth", "infinity").lower()
        if depth not in allowed:
            raise Refusal(400, f"The Depth header must be {' or '.join(allowed)}.")
        return depth

    def _key(self) -> tuple[Any, ...]:
        return self.user.pk, self.tree.workspace.key, self.path, self.request.headers.get("User-Agent")


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\s*[0-9]{1,19}\s*", text) else None


def _time(text: str | None) -> int | None:
    seconds = _number(text)
    return seconds if seconds is not None and seconds < 2**33 else None


_TOP = "workspaces/<int:workspace_id>/dav"
urlpatterns = [
    path(f"{_TOP}/", Dav.as_view(schema=None), name="workspace-dav"),
    path(_TOP, Dav.as_view(schema=None), name="workspace-dav-bare"),  # some clients drop the slash
    path(f"{_TOP}/<file:path>", Dav.as_view(), name="workspace-dav-file"),
]
