"""What an engine was given for a job."""

from collections.abc import Iterator
from dataclasses import dataclass

from jobs.executors.engines.gang import Gang
from jobs.runs.models import Job


@dataclass(frozen=True)
class Submission:
    engine: str
    attempt: int
    handle: str
    text: str


def of_job(job: Job) -> Iterator[Submission]:
    """Newest first."""
    for replica in job.all_replicas.filter(index=0) if job.cluster.engine else ():
        if (gang := Gang.of(replica.spool)) and gang.tries:
            yield Submission(job.cluster.engine, replica.attempt.number, gang.handle, gang.rendered)
