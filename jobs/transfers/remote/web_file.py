"""The one file at an http or https URL."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from email.message import Message
from typing import BinaryIO
from urllib.parse import unquote, urlsplit

from urllib3 import BaseHTTPResponse

from jobs.secrets.connections import Access
from jobs.transfers.progress import Progress
from jobs.transfers.remote import web
from jobs.transfers.remote.files import RemoteFile, Source, Stream, hexadecimal

_ALGORITHMS = ("sha512", "sha256", "sha1", "md5")  # the best first


@contextmanager
def opened(url: str, access: Access | None, progress: Progress) -> Iterator[Source]:
    with closing(web.Web(url, web.basic_of(url) or _authorization(access))) as client:
        # Not HEAD: a signed URL is good for one method, and some for one request.
        first = progress.insist(lambda: client.get(url))
        try:
            yield Source([WebFile(client, url, first)])
        finally:
            web.release(first)


class WebFile(RemoteFile):
    def __init__(self, client: web.Web, url: str, first: BaseHTTPResponse) -> None:
        self._client, self._url, self._unread = client, url, [first]
        self._validator, self._checksums = _validator(first), _checksums(first)
        # Without a validator, nothing says that bytes from another answer are of the same file.
        super().__init__(_name(url, first), first.length_remaining, self._validator or os.urandom(8).hex())

    @contextmanager
    def read_from(self, offset: int) -> Iterator[Stream]:
        response = self._unread.pop() if self._unread else None
        if response is None or offset:
            if response:
                web.release(response)
            response = self._request(offset)
        with web.streaming(response, offset) as stream:
            whole_size = response.length_remaining if response.status == 200 else self.size
            if _validator(response) not in ("", self._validator) or self.size not in (None, whole_size):
                raise self.changed()
            yield stream

    def verify(self, file: BinaryIO, progress: Progress) -> None:
        self.compare(file, progress, self._checksums)

    def _request(self, offset: int) -> BaseHTTPResponse:
        if offset and self._validator:
            try:
                return self._client.get(self._url, web.range_from(offset) | {"If-Range": self._validator})
            except web.Refused as refusal:
                if refusal.status != 416:
                    raise
        return self._client.get(self._url)


def _authorization(access: Access | None) -> str:
    if not access or not access.password:
        return ""
    return web.basic(access.username, access.password) if access.username else f"Bearer {access.password}"


def _validator(response: BaseHTTPResponse) -> str:
    tag = response.headers.get("ETag", "")
    return tag if tag and not tag.startswith("W/") else response.headers.get("Last-Modified", "")


def _name(url: str, response: BaseHTTPResponse) -> str:
    header = Message()
    header["Content-Disposition"] = web.header_text(response.headers.get("Content-Disposition", ""))
    offered = [header.get_filename(""), *(unquote(urlsplit(each).path) for each in (url, response.url or ""))]
    names = [re.split(r"[/\\]", each)[-1] for each in offered]
    names = [name for name in names if name.strip(".") and name.isprintable()]
    name = next((name for name in names if "." in name), names[0] if names else "download")
    # Stores send an object that was put there compressed as it is, whatever the request accepts.
    is_gzipped = response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
    return f"{name}.gz" if is_gzipped and not name.lower().endswith((".gz", ".tgz")) else name


def _checksums(response: BaseHTTPResponse) -> dict[str, str]:
    """The best one that the headers offer."""
    headers = response.headers
    offered = {name: headers.get(f"X-Checksum-{name}", "") for name in _ALGORITHMS}
    offered["md5"] = offered["md5"] or headers.get("Content-MD5", "")
    lists = ["Digest", "Content-Digest", "Repr-Digest"]
    # Google's is of the stored bytes, which it may have expanded for us.
    if headers.get("X-Goog-Stored-Content-Encoding", "identity") == headers.get(
        "Content-Encoding", "identity"
    ):
        lists.append("X-Goog-Hash")
    for item in ",".join(headers.get(name, "") for name in lists).split(","):
        algorithm, _, value = item.strip().partition("=")
        offered[algorithm.lower().replace("-", "")] = value
    for algorithm in _ALGORITHMS:
        if value := hexadecimal(algorithm, offered[algorithm]) or "":
            return {algorithm: value}
    return {}
