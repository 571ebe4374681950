"""Time trivial jobs from the first submission to the last success, the same way for every system."""

import time
from functools import partial

from benchmarks.first_line import JobService
from benchmarks.waiting import HANG_SECONDS, wait_until


def measure(service: JobService, jobs: int) -> float:
    wait_until(partial(service.has_succeeded, service.submit("true")), "the warm-up job")
    started = time.perf_counter()
    for job_id in [service.submit("true") for _ in range(jobs)]:
        while not service.has_succeeded(job_id):
            if time.perf_counter() - started > 5 * HANG_SECONDS:
                raise TimeoutError(f"Job {job_id} has not succeeded.")
            time.sleep(0.1)  # faster polling would take CPU from the jobs
    return time.perf_counter() - started
