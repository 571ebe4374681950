"""Answers that stream. Files are always downloads: what a job wrote must never run in the dashboard."""

import os
import re
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

from asgiref.sync import sync_to_async
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from zipstream import ZipStream

from jobs.storage.checksums import checksum_of
from jobs.storage.volumes import Volume

_BLOCK_BYTES = 1 << 20


def streamed(blocks: Iterable[bytes], content_type: str) -> StreamingHttpResponse:
    # Under ASGI, Django would read an ordinary iterator whole into memory first.
    async def off_the_loop() -> AsyncIterator[bytes]:
        remaining = iter(blocks)
        take = sync_to_async(lambda: next(remaining, None), thread_sensitive=False)
        while (block := await take()) is not None:
            yield block

    return StreamingHttpResponse(off_the_loop(), content_type=content_type)


def file_download(
    request: HttpRequest, volume: Volume, path: str, checksummed: bool = False
) -> HttpResponseBase:
    """Honours Range, If-Range and If-None-Match. With `checksummed`, the ETag is the file's checksum."""
    file = volume.open(path)
    status = os.fstat(file.fileno())
    size = status.st_size
    tag = (
        checksum_of(file, status, note=not volume.foreign) if checksummed else stamp(status.st_mtime_ns, size)
    )
    headers = {"ETag": f'"{tag}"', "Accept-Ranges": "bytes", "Cache-Control": "private, no-cache"}
    wanted = _range(request, headers["ETag"], size)
    if request.headers.get("If-None-Match") == headers["ETag"]:
        file.close()
        return HttpResponse(status=304, headers=headers)
    if wanted is not None and not wanted:
        file.close()
        return HttpResponse(status=416, headers=headers | {"Content-Range": f"bytes */{size}"})
    part = wanted or range(size)
    file.seek(part.start)
    content = blocks_of(file, 0 if request.method == "HEAD" else len(part))
    response = attachment(content, "application/octet-stream", path.rpartition("/")[2])
    if wanted:
        response.status_code = 206
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    for name, value in (headers | {"Content-Length": str(len(part))}).items():
        response[name] = value
    return response


def stamp(modified_ns: int, size: int) -> str:
    """What stands for a file's contents where its checksum is not worth reading it."""
    return f"{modified_ns:x}-{size:x}"


def _range(request: HttpRequest, etag: str, size: int) -> range | None:
    """None for the whole file, which is also the answer to several ranges at once."""
    match = re.fullmatch(r"bytes=([0-9]{0,19})-([0-9]{0,19})", request.headers.get("Range", ""))
    if not match or not any(match.groups()) or request.headers.get("If-Range", etag) != etag:
        return None
    if not match[1]:
        return range(max(size - int(match[2]), 0), size)
    return range(int(match[1]), min(int(match[2]) + 1, size) if match[2] else size)


def zip_download(volume: Volume, path: str, name: str) -> StreamingHttpResponse:
    """The files under `path`, in a folder called `name`."""
    top = volume.entry(path)

    def archive() -> Iterator[bytes]:
        stream = ZipStream()
        for entry in volume.walk(top.path):
            with suppress(FileNotFoundError):  # a running job may delete as we read
                if entry.kind == "file":
                    file = volume.open(entry.path)
                    inner = entry.path.removeprefix(top.path).lstrip("/") or entry.name
                    stream.add(blocks_of(file, os.fstat(file.fileno()).st_size), f"{name}/{inner}")
                    yield from stream.all_files()
        yield from stream.footer()

    return attachment(archive(), "application/zip", f"{name}.zip")


def blocks_of(file: BinaryIO, size: int) -> Iterator[bytes]:
    """No more than `size` bytes, since the job may still be appending."""
    with file:
        while block := file.read(min(size, _BLOCK_BYTES)):
            size -= len(block)
            yield block


def attachment(blocks: Iterable[bytes], content_type: str, filename: str) -> StreamingHttpResponse:
    response = streamed(blocks, content_type)
    printable = "".join(character if character.isprintable() else "_" for character in filename)
    response["Content-Disposition"] = str(content_disposition_header(True, printable))
    response["Content-Security-Policy"] = "sandbox"
    return response
