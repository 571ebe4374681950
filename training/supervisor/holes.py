"""Give back the disk under the part of a growing file that has been read. Offsets stay as they are."""

import mmap
import os
from contextlib import suppress

STRETCH_BYTES = 8 << 20


def release(descriptor: int, before: int, after: int) -> None:
    """Call as a reader moves from one offset to another. The last stretch or two that it read are kept."""
    start, end = (max(0, offset // STRETCH_BYTES - 1) * STRETCH_BYTES for offset in (before, after))
    if end > start:
        # The standard library's only way to punch a hole. Where it fails, the file just keeps growing.
        with suppress(OSError, ValueError, AttributeError):
            writable = os.open(f"/proc/self/fd/{descriptor}", os.O_RDWR)
            with open(writable, "r+b"), mmap.mmap(writable, end - start, offset=start) as stretch:
                stretch.madvise(mmap.MADV_REMOVE)
