"""Pages on a server that has stored 100,000 jobs."""

import os
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path

from benchmarks.report import Row, figure
from benchmarks.server import Server

JOBS = 100_000
SPEC = {"name": "sweep", "command": "echo step 1 loss 2 accuracy 0.5 --lr 0.1 --seed 1", "labels": ["a"]}
PAGES = {
    "the list": "/jobs/",
    "its last page": f"/jobs/?page={JOBS // 50}",
    "filtered": "/jobs/?q=sweep+77&state=succeeded&user=admin&label=l7",
    "sorted by a metric": "/jobs/?sort=loss",
    "sorted by a parameter": "/jobs/?sort=lr&order=desc",
    "a job's page": "/jobs/1/",
    "the dashboard": "/",
}
# The columns in which each copy of the first job's rows differs; `n` is the copy's job.
_COPIES = {
    "runs_job": {"id": "n", "name": "'sweep ' || n"},
    "runs_event": {"id": "NULL", "job_id": "n"},
    "runs_label": {"id": "NULL", "job_id": "n", "text": "'l' || (n % 10)"},
    "runs_parameter": {"id": "NULL", "job_id": "n", "number": "number * random()"},
    "telemetry_series": {"id": "NULL", "job_id": "n", "last_value": "random()"},
}


def _multiply(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        for table, changes in _COPIES.items():
            names = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changes.get(name, f'"{name}"') for name in names)
            job = "job_id" if "job_id" in changes else "id"
            database.execute(
                f"INSERT INTO {table} WITH RECURSIVE copies(n) AS "
                f"(SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < {JOBS}) SELECT {values} "
                f"FROM copies CROSS JOIN (SELECT * FROM {table} WHERE {job} = 1)"
            )


def _median_seconds(server: Server, path: str) -> float:
    seconds = []
    for _ in range(15):
        began = time.perf_counter()
        server.get(path).raise_for_status()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def pages(folder: Path) -> list[Row]:
    with Server(folder) as server:
        server.client.wait(server.client.submit(SPEC)["id"])
    _multiply(server.home / "runyard.sqlite3")
    os.sync()
    with server:
        return [
            figure(f"{JOBS:,} jobs: {title}", 1000 * _median_seconds(server, path), "ms", under=150)
            for title, path in PAGES.items()
        ]
