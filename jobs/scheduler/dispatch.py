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

_executor = LocalExecutor()


def runs_here(replica: Replica) -> bool:
    """Whether it is this process that starts, polls and stops the replica."""
    return replica.node.built_in and settings.RUNYARD_RUNS_JOBS


def launch(replica_id: int) -> None:
    """The executor starts a replica at most once, so this may be repeated and may race a kill."""
    replica = Replica.objects.live().filter(pk=replica_id, attempt__job__state=State.STARTING).first()
    if replica and runs_here(replica):
        hand_over(replica, _executor)


def hand_over(replica: Replica, executor: Executor) -> None:
    try:
        description = describe(replica)
    except LASTING_FAULTS as error:
        executor.refuse(replica.spool, f"The job could not be set up: {error}")
    else:
        executor.start(replica.spool, description)


def poll(replicas: Sequence[Replica]) -> list[tuple[Replica, Status]]:
    answers = [(replica, remote.status(replica)) for replica in replicas if not runs_here(replica)]
    own = [replica for replica in replicas if runs_here(replica)]
    return [*answers, *zip(own, _executor.poll([replica.spool for replica in own]), strict=True)]


def stop(replica: Replica) -> None:
    if runs_here(replica):
        _executor.stop(replica.spool)


def door_of(replica: Replica) -> socket.socket:
    """A connection to the replica's supervisor; see `training.supervisor.door`. Raises OSError."""
    if replica.node.built_in:
        return _executor.door(replica.spool)
    if replica.node.is_gateway:
        return engines.executor_for(replica.job.cluster).door(replica.spool)
    return remote.door(replica)


def clean_up(replica_id: int) -> None:
    replica = Replica.objects.uncleaned().filter(pk=replica_id, node__is_gateway=False).first()
    if replica is None:
        return
    if replica.node.built_in:
        _executor.cleanup(replica.spool)
    put_away(replica)


def put_away(replica: Replica) -> None:
    """The server's part of a clean-up."""
    prune(home.current().environments(replica.job.team_id))
    replica.spool.events.unlink(missing_ok=True)  # all of it is in the database
    store.compact(replica)
    Replica.objects.filter(pk=replica.pk).update(cleaned=True)
