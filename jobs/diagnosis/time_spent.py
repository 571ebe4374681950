"""What a job's time has gone on."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from django.utils import timezone

from jobs.diagnosis import divergence
from jobs.runs.models import Job, Replica
from jobs.telemetry import curves, history
from jobs.telemetry.history import Steps
from jobs.telemetry.models import Feed


@dataclass
class TimeSpent:
    """In seconds. Together they are the time since the job was submitted."""

    waiting: float = 0
    set_up: float = 0
    training: float = 0
    checkpointing: float = 0
    idle: float = 0
    repeated: float = 0


def of(job: Job) -> TimeSpent:
    """As its first replica saw it."""
    spent, end = TimeSpent(), job.ended_at or timezone.now()
    paces = dict(
        Feed.objects.filter(replica__attempt__job=job, replica__index=0).values_list("replica", "pace")
    )
    replicas = list(job.all_replicas.filter(index=0))
    repeated = _repeated(job) if len(replicas) > 1 else {}
    for replica in replicas:
        placed = replica.granted_at if replica.node.is_gateway else replica.attempt.created_at
        ended = min(end.timestamp(), replica.exit["time"]) if replica.exit else end.timestamp()
        if placed:
            _add(
                spent,
                replica,
                paces.get(replica.pk) or {},
                placed,
                ended,
                repeated.get(replica.attempt.number, 0),
            )
    spent.waiting = max(0, (end - job.created_at).total_seconds() - sum(vars(spent).values()))
    return spent


def _add(
    spent: TimeSpent,
    replica: Replica,
    pace: dict[str, float],
    placed: datetime,
    ended: float,
    repeated: float,
) -> None:
    """Loading torch, the model and the data is set-up too, in a job that then makes steps."""
    held = max(0, ended - placed.timestamp())
    began = pace.get("first_step_at") or (replica.started_at.timestamp() if replica.started_at else ended)
    left = min(held, max(0, ended - began))
    spent.set_up += held - left
    parts = {"checkpointing": pace.get("checkpoint_seconds", 0), "idle": pace.get("idle_seconds", 0)}
    for name, seconds in (parts | {"repeated": repeated, "training": left}).items():
        setattr(spent, name, getattr(spent, name) + (taken := min(left, max(0, seconds))))
        left -= taken


def _repeated(job: Job) -> dict[int, float]:
    """By attempt: the time that it spent on steps that a later one has made again."""
    latest = {series.shown_as: series.count for series in curves.latest(job)}
    name = divergence.loss_among(list(latest)) or max(latest, key=latest.__getitem__, default="")
    found, again_from = {}, float("inf")
    for later, earlier in pairwise(reversed(curves.named(job, name))):
        again_from = min(again_from, int(history.earliest(later, 1)["step"][0]))
        if len(points := history.read([earlier], steps=Steps(again_from)).points):
            found[earlier.attempt] = (earlier.last_time - int(points["time"][0])) / 1000
    return found
