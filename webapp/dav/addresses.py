"""The paths that a request names, as paths inside its workspace."""

from urllib.parse import unquote_to_bytes, urlsplit

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from rest_framework.request import Request

from jobs.storage.volumes import check_path
from webapp.dav.errors import Refusal


def requested_path(request: Request, path: str) -> str:
    # Bytes that are not UTF-8 have become U+FFFD by now, so that two names could pass for one.
    _decoded(getattr(request, "scope", {}).get("raw_path") or b"")
    return _plain(path)


def destination(request: Request, base: str) -> str:
    """`base` is the URL path of the workspace's top folder."""
    header = request.headers.get("Destination", "")
    try:
        url = urlsplit(header, allow_fragments=False)
        port = url.port
    except ValueError:
        url = None
    if url is None or not url.path:
        raise Refusal(400, "The Destination header must hold a URL.")
    path = _decoded(url.path.encode("latin-1", "replace"))
    # A proxy may have changed the Host header, so every name of this server counts.
    host, (own_host, own_port) = split_domain_port(url.netloc)[0], split_domain_port(request.get_host())
    is_other_port = host == own_host and port and own_port and str(port) != own_port
    is_elsewhere = url.netloc and (is_other_port or not validate_host(host, settings.ALLOWED_HOSTS))
    if is_elsewhere or not f"{path}/".startswith(base) or ".." in path.split("/"):
        raise Refusal(403, "The destination must be inside this workspace.")
    return _plain(path[len(base) :])


def _decoded(raw: bytes) -> str:
    try:
        return unquote_to_bytes(raw).decode()
    except UnicodeDecodeError:
        raise Refusal(400, "A file's name must be UTF-8.") from None


def _plain(path: str) -> str:
    return "/".join(check_path(path)) if path.strip("/") else ""
