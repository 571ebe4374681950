"""Time from submitting a shell job to reading its first line, the same way for every system."""

import time
from typing import Protocol

from benchmarks.waiting import wait_until

LINE = "first line"
# The job outlasts its line, so a system that shows output only at exit would be seen to be slow.
COMMAND = f"echo {LINE}; sleep 0.5"


class JobService(Protocol):
    def submit(self, command: str) -> str: ...

    def log(self, job_id: str) -> str: ...

    def has_succeeded(self, job_id: str) -> bool: ...


def measure(service: JobService, jobs: int) -> list[float]:
    """Seconds for each job. One runs at a time, so none waits for a slot."""
    return [_time_one_job(service) for _ in range(jobs)]


def _time_one_job(service: JobService) -> float:
    started = time.perf_counter()
    job_id = service.submit(COMMAND)
    # A whole line, because Ray first logs the command, which holds the same words.
    wait_until(lambda: LINE in service.log(job_id).splitlines(), f"the first line of job {job_id}")
    seconds = time.perf_counter() - started
    wait_until(lambda: service.has_succeeded(job_id), f"job {job_id} to succeed")
    return seconds
