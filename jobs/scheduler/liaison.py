"""A thread for each cluster of Slurm or Kubernetes, which does what an agent does for a node.

An engine can take a minute to answer, and must hold up no other cluster. Of several schedulers, the one
that holds the cluster's lock file acts.
"""

import fcntl
import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from django.db import OperationalError, connection, transaction
from django.utils import timezone

from jobs import hints, home
from jobs.compute import engines
from jobs.compute.models import ENGINES, Cluster, Node
from jobs.executors.base import Phase, Status
from jobs.executors.engines.executor import EngineExecutor, Member
from jobs.runs import lifecycle
from jobs.runs.models import Replica, State
from jobs.scheduler import dispatch
from jobs.telemetry.happenings import storable
from training.supervisor.images import names

logger = logging.getLogger(__name__)

_GATHER_SECONDS = 0.1
# Each look at a spool is a few calls to the file server.
_GATHER_SECONDS_PER_REPLICA = 0.005
_REREAD_SECONDS = 1.0
# The wait for the next poll after something has changed.
_SOON_SECONDS = 1.0
# A sweep's submissions must not keep running jobs' output waiting.
_SUBMITTING_SECONDS = 1.0
_COMPLAINT_SECONDS = 600
_complained_at: dict[int, float] = {}


class Liaisons:
    def __init__(self) -> None:
        self._threads: dict[int, Liaison] = {}

    def keep_up(self) -> None:
        wanted = Cluster.objects.filter(executor__in=ENGINES).values_list("pk", flat=True)
        self._threads = {key: thread for key, thread in self._threads.items() if thread.is_alive()}
        for cluster_id in set(wanted) - set(self._threads):
            self._threads[cluster_id] = Liaison(cluster_id)
            self._threads[cluster_id].start()

    def wake(self) -> None:
        for thread in list(self._threads.values()):
            thread.states_changed.set()


class Liaison(threading.Thread):
    def __init__(self, cluster_id: int) -> None:
        super().__init__(name=f"liaison-{cluster_id}", daemon=True)
        self.states_changed = threading.Event()
        self._cluster_id = cluster_id
        self._replicas: list[Replica] = []
        # Those that the engine has, and when to try again with those that it would not take.
        self._submitted: set[int] = set()
        self._retry_at: dict[int, float] = {}
        self._reread_at = self._poll_at = self._polled_at = 0.0

    def run(self) -> None:
        """Until the cluster is deleted. After a fault, the monitor's next pass makes a new thread."""
        try:
            with open(home.current().root / f"cluster-{self._cluster_id}.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                while self.step():
                    pause = max(_GATHER_SECONDS, _GATHER_SECONDS_PER_REPLICA * len(self._replicas))
                    self.states_changed.wait(pause if self._replicas else _REREAD_SECONDS)
        except Exception:
            logger.exception("Could not follow cluster %s; it will be tried again", self._cluster_id)
        finally:
            connection.close()

    def step(self) -> bool:
        """False if there is no such cluster."""
        if self.states_changed.is_set() or time.monotonic() >= self._reread_at:
            if not self._reread():
                return False
            self._stop()
            self._start()
            self._clean_up()
        self._gather()
        if time.monotonic() >= self._poll_at:
            self._poll()
        self._note_trouble()
        return True

    def _reread(self) -> bool:
        self.states_changed.clear()
        self._reread_at = time.monotonic() + _REREAD_SECONDS
        gateway = (
            Node.objects.filter(cluster=self._cluster_id, is_gateway=True).select_related("cluster").first()
        )
        if gateway is None:
            return False
        self._gateway, self._executor = gateway, engines.executor_for(gateway.cluster)
        if gateway.warning and not self._executor.trouble:  # from before a restart, or other settings
            self._executor.trouble, self._poll_at = gateway.warning, 0
        self._replicas = list(Replica.objects.live().filter(node=gateway).order_by("pk"))
        live = {replica.pk for replica in self._replicas}
        self._submitted &= live
        self._retry_at = {
            key: at for key, at in self._retry_at.items() if key in live and at > time.monotonic()
        }
        return True

    def _stop(self) -> None:
        for replica in self._replicas:
            if replica.job.state == State.STOPPING and not replica.spool.stop.exists():
                with _on_its_own(replica):
                    self._executor.stop(replica.spool)
                self._poll_soon()

    def _start(self) -> None:
        deadline = time.monotonic() + _SUBMITTING_SECONDS
        for replica in self._replicas:
            if self._executor.trouble or replica.pk in self._submitted or replica.pk in self._retry_at:
                continue
            if time.monotonic() > deadline:
                return self.states_changed.set()
            if replica.job.state == State.STARTING and not _is_submitted(replica):
                with _on_its_own(replica):
                    dispatch.hand_over(replica, self._executor)
                self._retry_at[replica.pk] = time.monotonic() + self._executor.engine.poll_seconds
                self._poll_soon()
            else:
                self._submitted.add(replica.pk)
        return None

    def _clean_up(self) -> None:
        for replica in (
            Replica.objects.uncleaned().filter(node=self._gateway).select_related("attempt__job")[:20]
        ):
            if self._executor.trouble:
                return
            with _on_its_own(replica):
                self._executor.cleanup(replica.spool)
                if not self._executor.trouble:
                    dispatch.put_away(replica)

    def _gather(self) -> None:
        for replica in self._replicas:
            with _on_its_own(replica):
                if not replica.granted_at:
                    self._note_arrival(replica)
                if self._executor.gather(replica.spool):
                    self._poll_soon()

    def _note_arrival(self, replica: Replica) -> None:
        if (member := Member.of(replica.spool)) and (arrival := member.arrival()):
            since = max(replica.attempt.created_at.timestamp(), min(arrival[1], time.time()))
            replica.host, replica.granted_at = storable(arrival[0])[:255], datetime.fromtimestamp(since, UTC)
            replica.save(update_fields=["host", "granted_at"])
            self._poll_soon()

    def _poll_soon(self) -> None:
        self._poll_at = min(self._poll_at, max(time.monotonic(), self._polled_at + _SOON_SECONDS))

    def _poll(self) -> None:
        statuses = self._executor.poll([replica.spool for replica in self._replicas])
        self._polled_at = time.monotonic()
        self._poll_at = self._polled_at + self._executor.engine.poll_seconds
        by_attempt: dict[int, list[tuple[Replica, Status]]] = defaultdict(list)
        for replica, status in zip(self._replicas, statuses, strict=True):
            by_attempt[replica.attempt_id].append((replica, status))
        for own in by_attempt.values():
            reasons = (status.waiting for _, status in own if status.phase is not Phase.ENDED)
            lifecycle.set_waiting(own[0][0].job, storable(next(filter(None, reasons), "")))
            _pin_image(own[0][0], self._executor)

    def _note_trouble(self) -> None:
        trouble = storable(self._executor.trouble)
        if trouble != self._gateway.warning:
            Node.objects.filter(pk=self._gateway.pk).update(warning=trouble, heard_at=timezone.now())
            self._gateway.warning = trouble
            hints.send_task(hints.SCHEDULE)


@contextmanager
def _on_its_own(replica: Replica) -> Iterator[None]:
    """One job's trouble, or a full disk, must not stall the cluster. It is tried again."""
    try:
        yield
    except OperationalError:
        raise
    except Exception as error:
        if time.monotonic() - _complained_at.get(replica.pk, -math.inf) > _COMPLAINT_SECONDS:
            _complained_at[replica.pk] = time.monotonic()
            logger.warning("Could not follow %s: %r", replica, error)


def _is_submitted(replica: Replica) -> bool:
    member = Member.of(replica.spool)
    return replica.spool.exit.exists() or bool(member and member.gang.is_submitted)


def _pin_image(replica: Replica, executor: EngineExecutor) -> None:
    """Only the kubelet knows which digest it pulled."""
    job, sight = replica.job, executor.sights.get(str(replica.spool.folder))
    if sight and sight.image_digest and job.spec.get("image") and "image" not in job.resolved:
        name = names.parse(job.spec["image"])
        if name.registry != names.LOCAL:
            with transaction.atomic():
                pins = {"image": {"name": str(name), "digest": sight.image_digest}}
                lifecycle.add_pins(lifecycle.locked(job.pk), pins)
