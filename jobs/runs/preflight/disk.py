"""The disk that takes the job's results and log has room."""

import shutil
from collections.abc import Iterator

from django.conf import settings

from jobs import home
from jobs.runs.preflight.findings import Finding, Unchecked
from runyard.units import format_bytes

# Nobody knows what a job will write. One checkpoint of a small model takes about this much.
_LEAST_BYTES = 2 << 30


def check() -> Iterator[Finding]:
    try:
        free = shutil.disk_usage(home.current().root).free
    except OSError:
        yield Unchecked("disk_space", "results", "The disk's free space, since the server could not read it.")
        return
    if free < settings.RUNYARD_DISK_RESERVE + _LEAST_BYTES:
        message = (
            f"The disk that takes the results has only {format_bytes(free)} free. "
            "Delete old results or datasets, or ask an admin for more space."
        )
        yield Finding("disk_space", "results", message)
