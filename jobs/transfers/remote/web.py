"""GET requests that follow redirects by hand, so that credentials stay with their host."""

import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from urllib.parse import unquote, urljoin

import urllib3
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError, LocationParseError, SSLError
from urllib3.util import Url, parse_url

from jobs.transfers.errors import Interrupted
from jobs.transfers.progress import PARALLEL_REQUESTS
from jobs.transfers.remote import guard
from jobs.transfers.remote.files import CHUNK_BYTES, Stream
from runyard import __version__
from runyard.errors import RunyardError

MAX_REDIRECTS = 10
# Compression in transit would make offsets and checksums those of other bytes.
_HEADERS = {"User-Agent": f"runyard/{__version__}", "Accept-Encoding": "identity"}


class Refused(RunyardError):
    def __init__(self, host: str, status: int) -> None:
        advice = " If it needs credentials, add a connection for it." if status in (401, 403) else ""
        super().__init__(_answered(host, status) + advice)
        self.status = status


class Web:
    """`authorization` goes only to the scheme, host and port of `url`."""

    def __init__(self, url: str, authorization: str = "") -> None:
        self._origin, self._authorization = _origin(_parsed(url)), authorization
        self._managers: dict[str | None, urllib3.PoolManager] = {}

    def close(self) -> None:
        for manager in self._managers.values():
            manager.clear()

    def get(self, url: str, headers: dict[str, str] | None = None) -> BaseHTTPResponse:
        """A successful answer with its body unread. Its `url` is where the redirects ended."""
        for _ in range(MAX_REDIRECTS + 1):
            parts = _parsed(url)
            response = self._request(parts, headers or {})
            location = response.get_redirect_location()
            if response.status in (200, 206):
                response.url = parts.url
                return response
            release(response)
            if response.status in (408, 429) or response.status >= 500:
                raise Interrupted(_answered(parts.host, response.status))
            if not location:
                raise Refused(parts.host or "", response.status)
            try:
                url = urljoin(parts.url, header_text(location))
            except ValueError:
                raise RunyardError(f"{parts.host} redirects to something that is not a URL.") from None
            if parts.scheme == "https" and _parsed(url).scheme == "http":
                raise RunyardError(f"{parts.host} redirects from https to plain http, which is not followed.")
        raise RunyardError(f"The URL redirects more than {MAX_REDIRECTS} times.")

    def post(self, url: str, body: bytes, kind: str) -> int:
        """The answer's status. No redirect is followed."""
        response = self._request(_parsed(url), {"Content-Type": kind}, body)
        response.close()
        return response.status

    def _request(self, url: Url, headers: dict[str, str], body: bytes | None = None) -> BaseHTTPResponse:
        if self._authorization and _origin(url) == self._origin:
            headers = headers | {"Authorization": self._authorization}
        with _connection_errors(url.host):
            return self._manager(guard.proxy_for(url.url)).request(
                "GET" if body is None else "POST",
                url.url,
                body=body,
                headers=_HEADERS | headers,
                redirect=False,
                retries=False,
                preload_content=False,
                decode_content=False,
                timeout=urllib3.Timeout(connect=guard.CONNECT_SECONDS, read=guard.READ_SECONDS),
            )

    def _manager(self, proxy: str | None) -> urllib3.PoolManager:
        if proxy not in self._managers:
            manager = urllib3.PoolManager(maxsize=PARALLEL_REQUESTS)
            if proxy:
                sign_in = basic_of(proxy)
                headers = {"Proxy-Authorization": sign_in} if sign_in else None
                manager = urllib3.ProxyManager(proxy, proxy_headers=headers, maxsize=PARALLEL_REQUESTS)
            manager.pool_classes_by_scheme = guard.guarded(manager.pool_classes_by_scheme)
            self._managers.setdefault(proxy, manager)
        return self._managers[proxy]


@contextmanager
def streaming(response: BaseHTTPResponse, offset: int) -> Iterator[Stream]:
    """The body of an answer to a request for the bytes from `offset`."""
    host = parse_url(response.url or "").host
    try:
        if response.status == 206 and not re.match(
            rf"bytes {offset}-", response.headers.get("Content-Range", "")
        ):
            raise RunyardError(f"{host} sent other bytes than those asked for.")
        with _connection_errors(host):
            chunks = iter(lambda: response.read1(CHUNK_BYTES, decode_content=False), b"")
            yield (offset if response.status == 206 else 0), chunks
    finally:
        release(response)


def release(response: BaseHTTPResponse) -> None:
    """A connection whose answer was read to its end is already back in its pool."""
    response.close()
    response.release_conn()


def range_from(offset: int) -> dict[str, str]:
    return {"Range": f"bytes={offset}-"} if offset else {}


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def basic_of(url: str) -> str:
    """Empty if the URL has no user in it."""
    username, _, password = (_parsed(url, keep_user=True).auth or "").partition(":")
    return basic(unquote(username), unquote(password)) if username or password else ""


def header_text(value: str) -> str:
    """Headers are read as Latin-1, but servers mostly write UTF-8."""
    try:
        return value.encode("latin-1").decode()
    except UnicodeError:
        return value


def _parsed(url: str, keep_user: bool = False) -> Url:
    try:
        parts = parse_url(url)
    except LocationParseError:
        parts = Url()
    if parts.scheme not in ("http", "https") or not parts.host:
        raise RunyardError("The URL, or one that it redirects to, is not a valid http or https URL.")
    return parts if keep_user else parts._replace(auth=None, fragment=None)


def _origin(url: Url) -> tuple[str | None, str | None, int]:
    return url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80)


def _answered(host: str | None, status: int) -> str:
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    return f"{host} answered {status}{phrase}."


@contextmanager
def _connection_errors(host: str | None) -> Iterator[None]:
    try:
        yield
    except HTTPError as error:
        lasting = isinstance(error, SSLError) and "CERTIFICATE" in str(error)
        raise (RunyardError if lasting else Interrupted)(
            f"Cannot fetch from {host}: {guard.cause(error)}."
        ) from None
