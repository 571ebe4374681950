"""The PyTorch traces in a job's results, and their summaries."""

import json
import os
import subprocess
import sys
import threading
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from jobs.runs.models import Job
from jobs.storage.volumes import Entry, Volume
from runyard.errors import Conflict
from training.formats import traces
from training.supervisor.curves import folders
from training.supervisor.job_files import JobFiles
from training.supervisor.launch import Mount

MAX_TRACES = 200
TIME_LIMIT = 120
_MAX_JSON_FILES = 2000
_RESULTS = "/results"
_turns = threading.Semaphore(2)


def traces_of(job: Job) -> list[Entry]:
    files = JobFiles([Mount(str(job.results.root), _RESULTS, False, "")])
    candidates = islice(folders.search(files, _RESULTS, folders.is_json), _MAX_JSON_FILES)
    found = []
    for path in sorted(
        islice((each.path for each in candidates if folders.is_trace(files, each.path)), MAX_TRACES)
    ):
        try:
            name = os.fsencode(os.path.relpath(path, _RESULTS)).decode(errors="backslashreplace")
            found.append(job.results.entry(name))
        except OSError:
            continue  # a running job may delete as we read
    return found


def summary(job: Job, path: str) -> dict[str, Any]:
    """Raises OSError for a missing file, and Conflict for one that cannot be summarised."""
    entry = job.results.entry(path)
    found = _summary(job.results.root, entry.path, entry.size, entry.modified_ns)
    if isinstance(found, str):
        raise Conflict(f"{entry.path} cannot be summarised. {found}")
    return found


@lru_cache(maxsize=100)
def _summary(root: Path, path: str, *stamp: int) -> dict[str, Any] | str:
    """In a process of its own, which gives its memory back and cannot stall the server."""
    with _turns, Volume(root).open(path) as file:
        try:
            command = [sys.executable, "-I", traces.__file__]
            ended = subprocess.run(command, stdin=file, capture_output=True, timeout=TIME_LIMIT)
        except subprocess.TimeoutExpired:
            return f"Reading it took more than {TIME_LIMIT} seconds."
    if ended.returncode:
        return ended.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "Its reader was killed."
    return json.loads(ended.stdout)
