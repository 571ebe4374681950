"""A cluster's queue and running jobs, read from the database into what `placement` takes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from functools import cache
from itertools import groupby
from typing import Any

from django.conf import settings
from django.db.models import Max
from django.utils import timezone

from jobs.accounts.models import Team
from jobs.compute import exposure
from jobs.compute.models import Cluster, InstanceType
from jobs.compute.placement import Allowances, Situation, place
from jobs.compute.rooms import Holding, Request, Slot, fit
from jobs.runs import capacity
from jobs.runs.models import PLACED_STATES, Attempt, Job, JobQuerySet, Replica, State, Sweep
from jobs.storage import space
from runyard.spec import JobSpec
from runyard.spec.fields import duration_seconds
from runyard.spec.model import PRIORITIES

# How far back fair share looks for a team's last start.
_RECENT_ATTEMPTS = 1000
_JOB_FIELDS = ("id", "team", "instance", "companion_of", "sweep", "spec", "used_runtime", "keeps_turn")


class Obstacle(Enum):
    """Keeps a job out of the queue's order, where it would hold others up for no gain."""

    BACK_OFF = "back_off"
    DISK_FULL = "disk_full"
    HARDWARE = "hardware"
    NODES_AWAY = "nodes_away"
    QUOTA_TOO_SMALL = "quota_too_small"


@dataclass(frozen=True)
class Prospect:
    """How a job that is submitted now would fare on an instance."""

    instance: InstanceType
    starts_at_once: bool
    jobs_queued: int


class Snapshot:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.now = cluster, timezone.now()
        # Read first: while it stays the newest, nobody has given away what is seen as free here.
        self.newest_attempt = newest_attempt()
        self.nodes = {node.pk: node for node in cluster.nodes.serving()}
        self._whole = capacity.whole_rooms(self.nodes.values())
        self._open = {key: room for key, room in self._whole.items() if self.nodes[key].takes_jobs}
        self._instances = cluster.instance_types.in_bulk()
        self._quotas = {row[0]: row[1:] for row in Team.objects.values_list("pk", "gpu_quota", "cpu_quota")}
        self._has_own_network = cache(lambda in_image: exposure.on_cluster(cluster, in_image).own_network)
        self._fits: dict[object, Obstacle | None] = {}
        self.shortage = space.shortage()
        self.queue: list[Request] = []
        self.set_aside: dict[int, Obstacle] = {}
        for job in (
            Job.objects.filter(cluster=cluster, state=State.QUEUED)
            .order_by()
            .values(*_JOB_FIELDS, "not_before")
        ):
            request = self.request_of(job)
            if obstacle := self._obstacle(request, job["not_before"]):
                self.set_aside[request.job] = obstacle
            else:
                self.queue.append(request)
        self.situation = self._read_situation()

    def request_of(self, job: Mapping[str, Any]) -> Request:
        spec, instance = job["spec"], self._instances[job["instance"]]
        replicas, ports = spec.get("replicas", 1), spec.get("ports", ())
        shares_network = exposure.needs_node_network(replicas, spec.get("run_on", "all"))
        if ports and not shares_network and self._has_own_network(bool(spec.get("image"))):
            ports = ()  # it holds none of the node's
        if job["companion_of"]:
            return Request(job["id"], cpus=0, memory_bytes=0, ports=frozenset(ports), team=job["team"])
        return Request(
            *(job["id"], instance.cpus, instance.memory_bytes, instance.gpus, instance.gpu_kind),
            ports=frozenset(ports),
            replicas=replicas,
            needs=capacity.needs_of(spec.get("image"), replicas),
            team=job["team"],
            priority=_priority(spec),
            sweep=job["sweep"],
            seconds=_seconds_left(job),
            keeps_turn=job["keeps_turn"],
        )

    def would_start(self, request: Request) -> bool:
        """In the next pass, in place of the waiting job of its number if there is one."""
        if self._obstacle(request, None) or not fit(request, self.situation.rooms):
            return False
        queue = [*(other for other in self.queue if other.job != request.job), request]
        return any(each.request is request for each in place(queue, self.situation).placements)

    def _obstacle(self, request: Request, not_before: datetime | None) -> Obstacle | None:
        if self.shortage:
            return Obstacle.DISK_FULL
        if not_before and not_before > self.now:
            return Obstacle.BACK_OFF
        for wanted, quota in zip(
            (request.gpus, request.cpus), self._quotas.get(request.team, ()), strict=False
        ):
            if quota is not None and wanted * request.replicas > quota:
                return Obstacle.QUOTA_TOO_SMALL
        if (kind := (request.shape, request.replicas)) not in self._fits:
            self._fits[kind] = None
            if not fit(request, self._open.values()):
                self._fits[kind] = (
                    Obstacle.NODES_AWAY if fit(request, self._whole.values()) else Obstacle.HARDWARE
                )
        return self._fits[kind]

    def _read_situation(self) -> Situation:
        slots: dict[int, list[Slot]] = defaultdict(list)
        started: dict[int, datetime | None] = {}
        rooms = dict(self._open)
        for replica in Replica.objects.live().values(*capacity.SLOT_FIELDS, "attempt__job", "started_at"):
            slot = capacity.slot_of(replica, self._whole.get(replica["node"]))
            slots[replica["attempt__job"]].append(slot)
            started[replica["attempt__job"]] = replica["started_at"]
            if slot.node in rooms:
                rooms[slot.node] = rooms[slot.node].without(slot)
        gpus = {team: quota for team, (quota, _) in self._quotas.items() if quota is not None}
        cpus = {team: quota for team, (_, quota) in self._quotas.items() if quota is not None}
        holdings, in_sweeps = [], Counter[int]()
        for job in (
            Job.objects.filter(state__in=PLACED_STATES).order_by().values(*_JOB_FIELDS, "state", "cluster")
        ):
            own = slots[job["id"]]
            in_sweeps[job["sweep"]] += 1
            if job["team"] in gpus:
                gpus[job["team"]] -= sum(len(slot.gpus) for slot in own)
            if job["team"] in cpus:
                cpus[job["team"]] -= sum(slot.cpus for slot in own)
            if own and job["cluster"] == self.cluster.pk:
                holdings.append(self._holding(job, own, started[job["id"]]))
        # Most passes need neither query.
        sweeps, last_starts = {}, {}
        if waiting_sweeps := {request.sweep for request in self.queue if request.sweep}:
            caps = Sweep.objects.filter(pk__in=waiting_sweeps).values_list("pk", "concurrency")
            sweeps = {key: cap - in_sweeps[key] for key, cap in caps if cap}
        if self.queue and len(self._quotas) > 1:
            recent = Attempt.objects.filter(pk__gt=self.newest_attempt - _RECENT_ATTEMPTS)
            last_starts = dict(recent.values_list("job__team").annotate(Max("pk")))
        return Situation(list(rooms.values()), holdings, Allowances(gpus, cpus, sweeps), last_starts)

    def _holding(self, job: Mapping[str, Any], slots: list[Slot], started_at: datetime | None) -> Holding:
        stopping = job["state"] == State.STOPPING
        ran = (self.now - started_at).total_seconds() if started_at else 0
        return Holding(
            *(job["id"], tuple(slots), job["team"], _priority(job["spec"])),
            seconds=0 if stopping else max(0, _seconds_left(job) - ran),
            preemptible=job["spec"].get("preempt", "runonce") != "runonce",
            stopping=stopping,
            sweep=job["sweep"],
        )


def newest_attempt() -> int:
    return Attempt.objects.aggregate(newest=Max("pk"))["newest"] or 0


def prospects(instances: Iterable[InstanceType], spec: JobSpec, team: Team | None) -> Iterator[Prospect]:
    """Plays the scheduler's next pass, with the new job as the youngest."""
    job = dict.fromkeys(_JOB_FIELDS, 0) | {"id": 2**62, "sweep": None, "spec": spec.to_dict()}
    for cluster, own in groupby(instances, lambda instance: instance.cluster):
        snapshot = Snapshot(cluster)
        # All that is known of an engine's room is which of our jobs it keeps waiting.
        kept = list(waiting_in_engine(cluster).values_list("instance", flat=True)) if cluster.engine else []
        for instance in own:
            request = snapshot.request_of(job | {"instance": instance.pk, "team": team.pk if team else 0})
            at_once = snapshot.would_start(request) and instance.pk not in kept
            yield Prospect(instance, at_once, len(snapshot.queue) + len(kept))


def waiting_in_engine(cluster: Cluster) -> JobQuerySet:
    return Job.objects.filter(cluster=cluster, state=State.STARTING).exclude(waiting_for="")


def _priority(spec: Mapping[str, Any]) -> int:
    return PRIORITIES.index(spec.get("priority", "normal"))


def _seconds_left(job: Mapping[str, Any]) -> float:
    if not (limit := job["spec"].get("max_runtime")):
        return math.inf
    return duration_seconds(limit) - job["used_runtime"] + settings.RUNYARD_GRACE_SECONDS
