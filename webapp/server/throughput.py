"""Two defaults that suit small requests and slow a large upload."""

import ctypes
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class LargeReads(HttpToolsProtocol):
    """Each read of a socket costs turns of the event loop, and asyncio reads 256 KiB."""

    def connection_made(self, transport: Any) -> None:
        transport.max_size = 1 << 20
        super().connection_made(transport)


def reuse_large_blocks() -> None:
    """glibc would give each block of a file back to the kernel, and fault the next one in page by page."""
    with suppress(AttributeError, OSError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)
