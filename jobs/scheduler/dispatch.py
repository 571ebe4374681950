"""Hand replicas to their executor. A joined node fetches its own, and a `liaison` takes an engine's."""

import socket
from collections.abc import Sequence

from django.conf import settings

from jobs import home
from jobs.compute import engines
from jobs.executors.base import Executor, Status
from jobs.executors.local import LocalExecutor
from jobs.runs.models import Replica, State
from jobs.scheduler import remote
from jobs.scheduler.description import LASTING_FAULTS, describe
from jobs.telemetry import store
from training.supervisor.environments.store import prune

EXECUTORS: dict[str, Executor] = {"local": LocalExecutor()}


def executor_of(replica: Replica) -> Executor | None:
    """None if it is not this process that runs the replica."""
    is_here = replica.node.built_in and settings.RUNYARD_RUNS_JOBS
    return EXECUTORS[replica.job.cluster.executor] if is_here else None


def launch(replica_id: int) -> None:
    """The executor starts a replica at most once, so this may be repeated and may race a kill."""
    replica = Replica.objects.live().filter(pk=replica_id, attempt__job__state=State.STARTING).first()
    if replica and (executor := executor_of(replica)):
        hand_over(replica, executor)


def hand_over(replica: Replica, executor: Executor) -> None:
    try:
        description = describe(replica)
    except LASTING_FAULTS as error:
        executor.refuse(replica.spool, f"The job could not be set up: {error}")
    else:
        executor.start(replica.spool, description)


def poll(replicas: Sequence[Replica]) -> list[tuple[Replica, Status]]:
    """One question to each executor."""
    answers = [(replica, remote.status(replica)) for replica in replicas if executor_of(replica) is None]
    for executor in EXECUTORS.values():
        own = [replica for replica in replicas if executor_of(replica) is executor]
        answers += zip(own, executor.poll([replica.spool for replica in own]), strict=True)
    return answers


def stop(replica: Replica) -> None:
    if executor := executor_of(replica):
        executor.stop(replica.spool)


def door_of(replica: Replica) -> socket.socket:
    """A connection to the replica's supervisor; see `training.supervisor.door`. Raises OSError."""
    if replica.node.built_in:
        return EXECUTORS[replica.job.cluster.executor].door(replica.spool)
    if replica.node.is_gateway:
        return engines.executor_for(replica.job.cluster).door(replica.spool)
    return remote.door(replica)


def clean_up(replica_id: int) -> None:
    replica = Replica.objects.uncleaned().filter(pk=replica_id, node__is_gateway=False).first()
    if replica is None:
        return
    if replica.node.built_in:
        EXECUTORS[replica.job.cluster.executor].cleanup(replica.spool)
    put_away(replica)


def put_away(replica: Replica) -> None:
    """The server's part of a clean-up."""
    prune(home.current().environments(replica.job.team_id))
    replica.spool.events.unlink(missing_ok=True)  # all of it is in the database
    store.compact(replica)
    Replica.objects.filter(pk=replica.pk).update(cleaned=True)
