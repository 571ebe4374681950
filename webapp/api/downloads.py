"""Answers that stream. Files are always downloads: what a job wrote must never run in the dashboard."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header
from zipstream import ZipStream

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


def file_download(volume: Volume, path: str) -> StreamingHttpResponse:
    file = volume.open(path)
    size = os.fstat(file.fileno()).st_size
    response = _attachment(_blocks(file, size), "application/octet-stream", path.rpartition("/")[2])
    response["Content-Length"] = size
    return response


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
                    stream.add(_blocks(file, os.fstat(file.fileno()).st_size), f"{name}/{inner}")
                    yield from stream.all_files()
        yield from stream.footer()

    return _attachment(archive(), "application/zip", f"{name}.zip")


def _blocks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """No more than `size` bytes, since the job may still be appending."""
    with file:
        while block := file.read(min(size, _BLOCK_BYTES)):
            size -= len(block)
            yield block


def _attachment(blocks: Iterable[bytes], content_type: str, filename: str) -> StreamingHttpResponse:
    response = streamed(blocks, content_type)
    printable = "".join(character if character.isprintable() else "_" for character in filename)
    response["Content-Disposition"] = str(content_disposition_header(True, printable))
    response["Content-Security-Policy"] = "sandbox"
    return response
