"""The timer behind `reconcile`, and between its passes a quick look at the spools."""

import logging
import threading
import time
from pathlib import Path

from django.db import OperationalError, connection

from jobs import hints
from jobs.runs.models import Replica, State
from jobs.scheduler import reconcile
from jobs.scheduler.liaison import Liaisons
from jobs.storage import space
from jobs.telemetry import ingest

logger = logging.getLogger(__name__)

RECONCILE_SECONDS = 1.0
GLANCE_SECONDS = 0.025
TIDY_SECONDS = 3600.0
# The most of a core that reading ahead of the next pass may take from training, over so many seconds.
INGEST_SHARE, INGEST_WINDOW_SECONDS = 0.5, 1.5

Stamp = tuple[int, int] | None


class Monitor(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="monitor", daemon=True)
        self._closing = False
        self._states_changed = threading.Event()
        self._replicas: list[Replica] = []
        self._stamps: dict[Path, Stamp] = {}
        self._liaisons = Liaisons()
        self._watched = hints.WatchedJobs()
        self._reconcile_at = self._tidy_at = self._rest_until = 0.0

    def run(self) -> None:
        hints.state_changed.connect(self._wake)
        hints.watched.connect(self._watched.note)
        while not self._closing:
            try:
                self._tick()
            except Exception as error:
                is_outage = isinstance(error, OperationalError)
                logger.error(
                    "The monitor's pass failed; it will try again: %s", error, exc_info=not is_outage
                )
                connection.close()
                time.sleep(RECONCILE_SECONDS)
            self._states_changed.wait(GLANCE_SECONDS if self._replicas else RECONCILE_SECONDS)
        connection.close()

    def close(self) -> None:
        self._closing = True
        self._wake()
        self.join(timeout=10)

    def _wake(self, **_: object) -> None:
        self._states_changed.set()
        self._liaisons.wake()

    def _tick(self) -> None:
        now = time.monotonic()
        if now >= self._tidy_at:
            self._tidy_at = now + TIDY_SECONDS
            reconcile.tidy()
        if now >= self._reconcile_at:
            space.trim_ballast()
            self._liaisons.keep_up()
            reconcile.reconcile()
            self._reconcile_at = time.monotonic() + RECONCILE_SECONDS
            self._wake()
        if self._states_changed.is_set():
            self._states_changed.clear()
            self._replicas = list(Replica.objects.live())
            folders = {replica.spool.folder for replica in self._replicas}
            self._stamps = {path: stamp for path, stamp in self._stamps.items() if path.parent in folders}
            self._watched.forget_old()
        self._glance(now)

    def _glance(self, now: float) -> None:
        ended, written = [], []
        for replica in self._replicas:
            spool, job = replica.spool, replica.job
            if self._changed(spool.exit):
                ended.append(replica)
            # Each read is a commit, so a job that nobody watches waits for the next pass.
            if job.state == State.STARTING or job.pk in self._watched:
                if self._changed(spool.log) | self._changed(spool.screen):
                    hints.announce(hints.output_arrived, job_id=job.pk)
                if now >= self._rest_until and self._changed(spool.events):
                    written.append(replica)
        if written:
            began = time.thread_time()
            ingest.read_new_events(written)
            counted_from = max(self._rest_until, now - INGEST_WINDOW_SECONDS)
            self._rest_until = counted_from + (time.thread_time() - began) / INGEST_SHARE
        if ended:
            reconcile.follow(ended)

    def _changed(self, path: Path) -> bool:
        try:
            status = path.stat()
            stamp: Stamp = (status.st_size, status.st_mtime_ns)
        except OSError:
            stamp = None
        changed = stamp != self._stamps.get(path)
        self._stamps[path] = stamp
        return changed
