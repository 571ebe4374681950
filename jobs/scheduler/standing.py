"""Where a waiting job stands: its place, what blocks it, when it may start, and what would start now."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from jobs.compute import forecast
from jobs.compute.actions import usable_instance_types
from jobs.compute.models import Cluster
from jobs.compute.placement import Blocker, place
from jobs.compute.rooms import Request, fit
from jobs.runs.models import Job, State
from jobs.runs.snapshot import Obstacle, Snapshot
from jobs.telemetry.news import progress_of
from runyard.units import count_of

_FORECAST_PLACES = 100
_HISTORY_JOBS = 500


@dataclass(frozen=True)
class Standing:
    blocker: str | None  # None if it is about to start
    summary: str
    place: int | None = None  # from 1; None while it is set aside
    waiting: int = 0
    estimated_start: datetime | None = None
    smaller_instance: str | None = None


def standing_of(job: Job) -> Standing | None:
    if job.state != State.QUEUED:
        return None
    snapshot = Snapshot(job.cluster)
    plan = place(snapshot.queue, snapshot.situation)
    if obstacle := snapshot.set_aside.get(job.pk):
        earliest = job.not_before if obstacle is Obstacle.BACK_OFF else None
        summary = snapshot.shortage or _set_aside(job, obstacle)
        return Standing(obstacle.value, summary, None, len(plan.waiting), earliest)
    for ahead, (request, blocker) in enumerate(plan.waiting):
        if request.job == job.pk:
            near = [each.request for each in plan.placements] + [
                each for each, _ in plan.waiting[:_FORECAST_PLACES]
            ]
            return Standing(
                blocker.value,
                _blocked(job, request, blocker, ahead, snapshot),
                place=ahead + 1,
                waiting=len(plan.waiting),
                estimated_start=_estimate(job, near, snapshot) if ahead < _FORECAST_PLACES else None,
                smaller_instance=_smaller_instance(request, snapshot),
            )
    return Standing(None, "About to start.", None, len(plan.waiting), snapshot.now)


def order_of(cluster: Cluster) -> list[int]:
    """Its queued jobs, those that are set aside last."""
    snapshot = Snapshot(cluster)
    plan = place(snapshot.queue, snapshot.situation)
    requests = [*(each.request for each in plan.placements), *(request for request, _ in plan.waiting)]
    return [*(request.job for request in requests), *sorted(snapshot.set_aside)]


def _set_aside(job: Job, obstacle: Obstacle) -> str:
    size = f"{job.replica_count} replicas of {job.instance}" if job.replica_count > 1 else str(job.instance)
    if obstacle is Obstacle.NODES_AWAY and job.cluster.engine:
        trouble = job.cluster.gateway.warning
        return (
            f"{job.cluster.engine} cannot be reached. {trouble}" if trouble else f"{job.cluster} is drained."
        )
    return {
        Obstacle.BACK_OFF: "Waiting a while before the next try.",
        Obstacle.HARDWARE: f"No node fits {size} any more. The job starts if one does again.",
        Obstacle.NODES_AWAY: f"The nodes that could take {size} are offline or drained.",
        Obstacle.QUOTA_TOO_SMALL: f"The quota of {job.team} is now too small for {size}.",
    }[obstacle]


def _blocked(job: Job, request: Request, blocker: Blocker, ahead: int, snapshot: Snapshot) -> str:
    rooms = snapshot.situation.rooms
    match blocker:
        case Blocker.PORT:
            if held := request.ports & {port for room in rooms for port in room.busy_ports}:
                return f"Waiting for port {min(held)}, which another job holds."
            return f"Waiting for port {min(request.ports)}, which a job ahead wants too."
        case Blocker.PREEMPTION:
            return "Waiting for jobs to stop that make room for it."
        case Blocker.GPU_QUOTA:
            return f"Waiting for the quota of {job.team}: {count_of(job.team.gpu_quota or 0, 'GPU')} at once."
        case Blocker.CPU_QUOTA:
            return f"Waiting for the quota of {job.team}: {count_of(job.team.cpu_quota or 0, 'CPU')} at once."
        case Blocker.SWEEP if job.sweep:
            return f"Waiting for its sweep, which runs {count_of(job.sweep.concurrency or 0, 'job')} at once."
    if ahead:
        return f"Behind {count_of(ahead, 'job')} in the queue."
    lacking = "memory"
    if request.gpus and not fit(replace(request, cpus=0, memory_bytes=0), rooms):
        lacking = "GPUs"
    elif not fit(replace(request, memory_bytes=0), rooms) or fit(request, rooms):
        lacking = "CPUs"
    together = f" for all {request.replicas} replicas" if request.replicas > 1 else ""
    return f"Next in the queue, waiting for free {lacking}{together}."


def _smaller_instance(request: Request, snapshot: Snapshot) -> str | None:
    """The largest with the same kind of GPU that would start at once."""
    for instance in reversed(usable_instance_types(snapshot.cluster)):
        if instance.gpu_kind == request.gpu_kind and (instance.gpus, instance.cpus) < (
            request.gpus,
            request.cpus,
        ):
            smaller = replace(
                request, cpus=instance.cpus, memory_bytes=instance.memory_bytes, gpus=instance.gpus
            )
            if snapshot.would_start(smaller):
                return instance.name
    return None


def _estimate(job: Job, queue: list[Request], snapshot: Snapshot) -> datetime | None:
    running = [holding.job for holding in snapshot.situation.holdings]
    expected = _usual_seconds_left([*running, *(request.job for request in queue)], snapshot)
    for job_id, progress in progress_of(running).items():
        if progress["seconds_left"] is not None:
            expected[job_id] = max(
                0, progress["seconds_left"] - (snapshot.now.timestamp() - progress["time"])
            )
    seconds = forecast.start_of(job.pk, queue, snapshot.situation, expected)
    return None if seconds is None or seconds > 1e9 else snapshot.now + timedelta(seconds=seconds)


def _usual_seconds_left(job_ids: list[int], snapshot: Snapshot) -> dict[int, float]:
    """From the owner's recent successes of the same sweep or name that ran at least as long."""
    history = defaultdict(list)
    recent = Job.objects.filter(cluster=snapshot.cluster, state=State.SUCCEEDED)[:_HISTORY_JOBS]
    for owner, sweep, name, seconds in recent.values_list("owner", "sweep", "name", "used_runtime"):
        history[owner, sweep or name].append(seconds)
    expected = {}
    jobs = Job.objects.filter(pk__in=job_ids).values_list("pk", "owner", "sweep", "name", "started_at")
    for job_id, owner, sweep, name, started_at in jobs:
        ran = (snapshot.now - started_at).total_seconds() if started_at else 0
        if longer := [seconds for seconds in history[owner, sweep or name] if seconds > ran]:
            expected[job_id] = statistics.median(longer) - ran
    return expected
