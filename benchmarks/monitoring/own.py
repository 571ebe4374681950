"""Runyard as one of the systems that stand side by side."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.monitoring import writers
from benchmarks.monitoring.side_by_side import Answer
from benchmarks.server import Server
from benchmarks.waiting import wait_until


def writing(work: str, run: str) -> dict[str, object]:
    """The spec of a job that runs the training script, and then leaves a file to say so."""
    command = f'python -c "$SOURCE" runyard {work} {run}; status=$?; touch logged; exit $status'
    source = Path(writers.__file__).read_text()
    return {"name": run, "command": command, "env": {"SOURCE": source}}


class Runyard:
    def __init__(self, folder: Path) -> None:
        self.server = Server(folder)
        self.store = self.server.home
        self._jobs: dict[str, int] = {}

    @contextmanager
    def serving(self) -> Iterator[None]:
        with self.server:
            yield
            for run in self._jobs:
                self.output(run)
                if run.startswith("bulk"):
                    self._check_is_whole(run)
            time.sleep(3)  # an ended job is cleaned up in the background

    def start(self, work: str, run: str) -> None:
        self._jobs[run] = self.server.client.submit(writing(work, run))["id"]

    def is_logging(self, run: str) -> bool:
        return not (self.store / f"jobs/{self._jobs[run]}/results/logged").exists()

    def output(self, run: str) -> str:
        job_id = str(self._jobs[run])
        wait_until(lambda: self.server.has_succeeded(job_id), f"job {job_id} to succeed")
        return self.server.log(job_id)

    def fetch(self, run: str) -> bytes:
        return self.server.get(f"/api/v1/jobs/{self._jobs[run]}/metrics/?name=m9&means=true").content

    def parse(self, data: bytes) -> Answer:
        found = json.loads(data)
        return Answer(max(found.get("steps", []), default=None), writers.SPIKE in found.get("values", []))

    def _check_is_whole(self, run: str) -> None:
        counts = [self.server.client.metric(self._jobs[run], f"m{n}")["count"] for n in range(writers.SERIES)]
        if set(counts) != {writers.STEPS}:
            raise RuntimeError(f"Points of {run} were lost: its series have {counts}.")
