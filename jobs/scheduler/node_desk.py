"""What the server does for a node that calls. `jobs.agent` is the other side."""

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.db import transaction
from django.utils import timezone

from jobs import hints, home
from jobs.compute import pulses
from jobs.compute.actions import follow_hardware
from jobs.compute.models import Node, silence_allowed
from jobs.executors import mirror
from jobs.runs.models import Replica, State
from jobs.scheduler import losses, remote
from jobs.scheduler.description import LASTING_FAULTS, describe
from jobs.storage.models import DatasetVersion
from runyard import __version__
from runyard.errors import Conflict
from training.supervisor.spool import ExitRecord, publish

logger = logging.getLogger(__name__)

_STUCK = "It was drained because a job's processes could not be killed. It may need a restart."


def greet(node: Node) -> dict[str, Any]:
    """Leaves a word in the home, which only a node that shares the home can read."""
    _probe(node).parent.mkdir(exist_ok=True)
    publish(_probe(node), os.urandom(16).hex())
    here = home.current()
    return {
        "name": node.name,
        "version": __version__,
        "home": str(here.root),
        "probe": str(_probe(node)),
        "keys": str(here.secret_key),
    }


@transaction.atomic
def join(node: Node, installation: str, word: str, facts: Mapping[str, Any]) -> dict[str, Any]:
    if not _probe(node).exists() or word != _probe(node).read_text():
        raise Conflict(
            f"The node's {home.current().root} is not the server's folder of that name. Mount it there."
        )
    node.refresh_from_db()
    if node.installation not in ("", installation):
        if node.is_online:
            raise Conflict(
                f"Another machine is running as {node}. Add a node for this one, with its own token."
            )
        # It cannot know what has been started, and so could start it again.
        for replica in Replica.objects.live().filter(node=node):
            losses.give_up(replica, f"The node {node} came back without its jobs.")
    Node.objects.filter(pk=node.pk).update(installation=installation, heard_at=timezone.now(), **facts)
    follow_hardware(node.cluster)
    hints.send_task(hints.SCHEDULE)
    return {
        "name": node.name,
        "cluster": node.cluster.name,
        "queue": node.queue,
        "tasks": [hints.LAUNCH, hints.STOP],
        "door_key": remote.door_key(node),
        "heartbeat_seconds": min(1.0, silence_allowed().total_seconds() / 4),
    }


def hear(
    node: Node, uploads: Mapping[int, mirror.Upload], vitals: Mapping[str, Any] | None
) -> list[dict[str, Any]]:
    """Returns the replicas that the node is to have. Any other that it runs has been given up."""
    if vitals is not None:
        told = dict(vitals)
        if told.pop("stuck", False):
            told |= {"drained": True, "warning": _STUCK}
        Node.objects.filter(pk=node.pk).update(heard_at=timezone.now(), **told)
        pulses.beat(pulses.NODES)
    orders = []
    for replica in Replica.objects.live().filter(node=node):
        if replica.pk in uploads:
            try:
                mirror.receive(replica.spool, uploads[replica.pk])
            except OSError as error:  # the node keeps it, and its other replicas still need their orders
                logger.warning("The output of %s could not be stored: %s", replica, error)
        if not replica.spool.exit.exists():
            stop = replica.job.state == State.STOPPING
            orders.append({"replica": replica.pk, "stop": stop, "sizes": mirror.sizes(replica.spool)})
    return orders


def hand_over(node: Node, replica_id: int) -> dict[str, Any] | None:
    """The launch file and its secrets, or None if the replica is not to be started."""
    starting = Replica.objects.live().filter(node=node, attempt__job__state=State.STARTING, started_at=None)
    replica = starting.filter(pk=replica_id).first()
    if replica is None or replica.spool.exit.exists():
        return None
    try:
        launch = describe(replica)
    except LASTING_FAULTS as error:
        mirror.end(
            replica.spool, ExitRecord("setup", None, time.time(), f"The job could not be set up: {error}")
        )
        return None
    pinned = [dataset["id"] for dataset in replica.job.resolved["datasets"]]
    from_s3 = DatasetVersion.objects.filter(pk__in=pinned, origin__startswith="s3://")
    cached = {str(version.volume.root): version.size for version in from_s3}
    return {"launch": launch.to_json(), "secrets": asdict(launch.secrets), "cached": cached}


def _probe(node: Node) -> Path:
    return home.current().root / "nodes" / f"{node.pk}.probe"
