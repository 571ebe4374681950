"""Give up the replicas of a node that has fallen silent."""

from collections.abc import Iterable
from functools import cache

from django.conf import settings
from django.utils import timezone

from jobs.compute import pulses
from jobs.executors import mirror
from jobs.runs import attempts
from jobs.runs.models import Replica, State
from jobs.scheduler import dispatch
from training.supervisor.spool import ExitRecord


def give_up_on_silent_nodes(replicas: Iterable[Replica]) -> None:
    """A job that cannot run again has everything to gain from the node's return, so it waits longer."""
    silence_of = cache(pulses.silence_of)
    for replica in replicas:
        node, job = replica.node, replica.job
        if node.is_online or node.is_gateway or dispatch.runs_here(replica):
            continue
        seconds = silence_of(node).total_seconds()
        if seconds < settings.RUNYARD_NODE_LOST_SECONDS:
            continue
        has_nothing_to_lose = job.state == State.STOPPING or attempts.would_run_again_if_lost(job)
        if has_nothing_to_lose or seconds >= settings.RUNYARD_NODE_GONE_SECONDS:
            give_up(replica, f"The node {node} did not answer for {seconds:.0f} s.")


def give_up(replica: Replica, message: str) -> None:
    """The scheduler's next pass finds the replica ended."""
    last_heard = max(replica.node.heard_at or timezone.now(), replica.attempt.created_at)
    mirror.end(replica.spool, ExitRecord("lost", None, last_heard.timestamp(), message), fence=True)
