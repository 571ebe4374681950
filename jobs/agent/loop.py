"""The agent's life: tell the server what has happened, and do what it answers."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from jobs.agent.link import Link, Unreachable
from jobs.agent.outgoing import Outgoing
from jobs.agent.replicas import Replicas
from jobs.agent.vitals import Vitals
from jobs.executors.base import Phase

logger = logging.getLogger(__name__)

_GLANCE_SECONDS = 0.025
# Output is gathered for this long. An end, a message or a backlog goes at once.
_GATHER_SECONDS = 0.2
STUCK_SECONDS = 30
_REPORT_BYTES = 1 << 20
_LEAST_SHARE_BYTES = 1 << 15


class Agent:
    """Only this loop starts and removes replicas, so no late message can start one again."""

    def __init__(
        self, link: Link, replicas: Replicas, vitals: Vitals, installation: str, heartbeat_seconds: float
    ) -> None:
        self._link, self._replicas, self._vitals = link, replicas, vitals
        self._installation, self._heartbeat_seconds = installation, heartbeat_seconds
        self.rung = threading.Event()
        self._orders: dict[int, dict[str, Any]] = {}
        self._outgoing: dict[int, Outgoing] = {}
        self._reported_at = self._beat_at = 0.0
        self._is_cut_off = False
        self._ended: set[int] = set()
        self._left_since: dict[int, float] = {}

    def run(self) -> None:
        """Raises Rejected. Jobs go on through any other trouble."""
        while True:
            try:
                self._turn()
            except (Unreachable, OSError) as error:
                if not self._is_cut_off:
                    logger.warning("%s Jobs keep running, and the node keeps trying.", error)
                self._is_cut_off = True
                time.sleep(self._heartbeat_seconds / 2)
            self.rung.wait(_GLANCE_SECONDS if self._orders else self._heartbeat_seconds / 2)

    def _turn(self) -> None:
        now = time.monotonic()
        beats = now >= self._beat_at + self._heartbeat_seconds
        ended = {replica for replica in self._orders if self._replicas.spool(replica).exit.exists()}
        has_end, self._ended = bool(ended - self._ended), ended
        urgent = (
            beats or has_end or self.rung.is_set() or any(each.is_behind for each in self._outgoing.values())
        )
        if not urgent and now < self._reported_at + _GATHER_SECONDS:
            return
        self.rung.clear()
        self._reported_at = now
        if (uploads := self._uploads()) or urgent:
            vitals = self._vitals.read() | {"stuck": bool(self._stuck())}
            report = {"installation": self._installation, "uploads": uploads}
            answer = self._link.call("report/", report | ({"vitals": vitals} if beats else {}))
            self._beat_at = now if beats else self._beat_at
            if self._is_cut_off:
                logger.warning("The server answers again.")
            self._is_cut_off = False
            for upload in uploads:
                self._outgoing[upload["replica"]].confirm()
            self._orders = {order["replica"]: order for order in answer["orders"]}
        self._obey()

    def _uploads(self) -> list[dict[str, Any]]:
        share = max(_LEAST_SHARE_BYTES, _REPORT_BYTES // max(1, len(self._orders)))
        uploads: list[dict[str, Any]] = []
        for replica in [*self._outgoing]:
            ended = self._replicas.status(replica).exit
            with _alone(replica):
                if upload := self._outgoing[replica].read(self._orders[replica]["sizes"], share, ended):
                    uploads.append({"replica": replica, **upload})
                    self._outgoing[replica] = self._outgoing.pop(replica)  # the others go first next time
            if len(uploads) * share >= _REPORT_BYTES:
                break
        return uploads

    def _obey(self) -> None:
        replicas = self._replicas
        self._outgoing = {key: each for key, each in self._outgoing.items() if key in self._orders}
        for replica in self._orders.keys() - self._outgoing.keys():
            self._outgoing[replica] = Outgoing(replicas.spool(replica))
        for replica in [replica for replica, order in self._orders.items() if order["stop"]]:
            with _alone(replica):
                replicas.stop(replica)
        if self._must_wait_for_leftovers():
            return
        deadline = time.monotonic() + self._heartbeat_seconds
        for replica, order in self._orders.items():
            with _alone(replica):
                if (
                    not order["stop"]
                    and time.monotonic() < deadline
                    and replicas.status(replica).phase is Phase.ABSENT
                ):
                    asking = {"installation": self._installation, "replica": replica}
                    if (
                        handed := replicas.waiting.get(replica)
                        or self._link.call("launch/", asking)["handed"]
                    ):
                        replicas.start(replica, handed)

    def _must_wait_for_leftovers(self) -> bool:
        """Their slots have gone to others. One that will not die must not hold those up for ever."""
        unordered = {*self._replicas.ids(), *self._replicas.waiting} - {*self._orders}
        left = [replica for replica in unordered if not self._replicas.discard(replica)]
        self._left_since = {replica: self._left_since.get(replica, time.monotonic()) for replica in left}
        return len(self._stuck()) < len(left)

    def _stuck(self) -> list[int]:
        return [key for key, since in self._left_since.items() if time.monotonic() - since > STUCK_SECONDS]


@contextmanager
def _alone(replica: int) -> Iterator[None]:
    """One replica's trouble must not stall the others. The next turn tries again."""
    try:
        yield
    except (Unreachable, OSError, ValueError) as error:
        _say_once(f"Replica {replica}: {error}")


@lru_cache(256)
def _say_once(text: str) -> None:
    logger.warning("%s", text)
