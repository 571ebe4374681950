"""Ask a running job's supervisors for its ranks' stacks."""

import json
from concurrent.futures import ThreadPoolExecutor

from django.core.exceptions import PermissionDenied
from pydantic import BaseModel, Field

from jobs.accounts.models import Team, User
from jobs.diagnosis import stacks
from jobs.diagnosis.stacks import Picture, Process
from jobs.runs.models import Job, Replica, State
from jobs.scheduler import dispatch
from runyard.errors import Conflict

_PATIENCE_SECONDS = 60
_MAX_BYTES = 8 << 20


class _Answer(BaseModel):
    stacks: list[Process] = Field(default=[], max_length=100)
    error: str = Field(default="", max_length=1000)


def picture(user: User, job: Job) -> Picture:
    if not Team.objects.writable_by(user).filter(pk=job.team_id).exists():
        raise PermissionDenied(f"Only members of {job.team} can look into its running jobs.")
    if job.state != State.RUNNING:
        raise Conflict(f"Job {job.pk} is {job.state}, and only a running job has stacks.")
    found, gaps = collect(job)
    if gaps and not found:
        raise Conflict(gaps[0])
    return stacks.picture(found, gaps)


def collect(job: Job) -> tuple[dict[int, list[Process]], list[str]]:
    """By replica, and why some gave none. All are asked at once, so that it is one moment."""
    replicas = list(Replica.objects.live().filter(attempt__job=job).order_by("index"))
    with ThreadPoolExecutor(32, "stacks") as pool:
        answers = dict(zip((replica.index for replica in replicas), pool.map(_ask, replicas), strict=True))
    gaps = [f"Replica {index}: {answer.error}" for index, answer in answers.items() if answer.error]
    return {index: answer.stacks for index, answer in answers.items() if not answer.error}, gaps


def _ask(replica: Replica) -> _Answer:
    try:
        with dispatch.door_of(replica) as door, door.makefile("rb") as reader:
            door.settimeout(_PATIENCE_SECONDS)
            door.sendall(json.dumps({"stacks": True}).encode() + b"\n")
            return _Answer.model_validate_json(reader.readline(_MAX_BYTES))
    except (OSError, ValueError):
        return _Answer(error="Its supervisor does not answer.")
