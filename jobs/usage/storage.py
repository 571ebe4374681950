"""The space that each team's files take. It is measured in the background, and read from the database."""

import logging
import shutil
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from django.db import connection, transaction
from django.utils import timezone

from jobs import hints, home
from jobs.accounts import audit
from jobs.accounts.models import Team, User
from jobs.accounts.permissions import require_admin
from jobs.registry.models import ModelVersion
from jobs.runs.models import Job
from jobs.storage.models import DatasetVersion, Upload, Workspace
from jobs.usage.disk import Tally
from jobs.usage.models import KINDS, Measurement

logger = logging.getLogger(__name__)

# A little under the hour at which the scheduler asks.
LEAST_REST = timedelta(minutes=50)
# Unasked, the disk is walked for no more than about one part in this many of the time.
REST_FACTOR = 50

_walking = threading.Lock()


@dataclass(frozen=True)
class TeamBytes:
    team: Team
    by_kind: dict[str, int]

    @property
    def total(self) -> int:
        return sum(self.by_kind.values())


@dataclass(frozen=True)
class Report:
    measured_at: datetime | None
    measuring: bool
    teams: list[TeamBytes]
    partial_bytes: int
    other_bytes: int
    unread_folders: int
    disk_bytes: int
    free_bytes: int


def report(user: User) -> Report:
    require_admin(user)
    last = Measurement.last()
    teams = [
        TeamBytes(team, {kind: last.team_bytes.get(str(team.pk), {}).get(kind, 0) for kind in KINDS})
        for team in Team.objects.all()
    ]
    disk = shutil.disk_usage(home.current().root)
    return Report(
        measured_at=last.ended_at,
        measuring=last.is_pending or last.ended_at is None,
        teams=sorted(teams, key=lambda each: -each.total),
        partial_bytes=last.partial_bytes,
        other_bytes=last.other_bytes,
        unread_folders=last.unread_folders,
        disk_bytes=disk.total,
        free_bytes=disk.free,
    )


@transaction.atomic
def request_measurement(user: User) -> None:
    require_admin(user)
    Measurement.objects.update_or_create(pk=1, defaults={"requested_at": timezone.now()})
    audit.record(user, "storage.measure", "all teams")
    hints.send_task(hints.MEASURE_STORAGE)


def measure_in_background() -> None:
    """On a thread of its own: one of the worker's would be missed by launches, and would hold up Ctrl-C."""

    def work() -> None:
        try:
            measure_if_due()
        except Exception:
            logger.exception("Could not measure the storage; it will be tried again")
        finally:
            connection.close()

    threading.Thread(target=work, name="measure", daemon=True).start()


def measure_if_due() -> None:
    # Whoever is walking looks again after letting go, so a request that meets the lock is not lost.
    while _is_due() and _walking.acquire(blocking=False):
        try:
            _measure()
        finally:
            _walking.release()


def _is_due() -> bool:
    last = Measurement.last()
    if last.is_pending or last.started_at is None or last.ended_at is None:
        return True
    return timezone.now() - last.ended_at > max(LEAST_REST, (last.ended_at - last.started_at) * REST_FACTOR)


def _measure() -> None:
    # Never before the request that it answers, even if the clock has been set back.
    started_at = max(filter(None, [timezone.now(), Measurement.last().requested_at]))
    tally = Tally()
    team_bytes: dict[str, Counter[str]] = defaultdict(Counter)
    result_bytes = {}
    for kind, team_id, folder, job_id in _folders():
        size = tally.measure(folder)
        team_bytes[str(team_id)][kind] += size
        if job_id:
            result_bytes[str(job_id)] = size
    figures = {
        "team_bytes": team_bytes,
        "result_bytes": result_bytes,
        "partial_bytes": tally.measure(home.current().partials),
        "other_bytes": tally.measure(home.current().root.resolve()),
        "unread_folders": tally.unread_folders,
    }
    times = {"started_at": started_at, "ended_at": timezone.now()}
    Measurement.objects.update_or_create(pk=1, defaults=figures | times)


def _folders() -> Iterator[tuple[str, int, Path, int | None]]:
    """In the order of KINDS: the kind, the team, the folder, and for results their job."""
    here = home.current()
    for team_id, key in DatasetVersion.objects.filter(server_path="").values_list("dataset__team", "key"):
        yield "datasets", team_id, here.dataset(key), None
    for team_id, key in ModelVersion.objects.values_list("model__team", "key"):
        yield "models", team_id, here.model(key), None
    for team_id, key in Workspace.objects.values_list("team", "key"):
        yield "workspaces", team_id, here.workspace(key), None
    jobs = list(Job.objects.order_by("id").values_list("team", "pk"))
    for team_id, job_id in jobs:
        yield "results", team_id, here.results(job_id), job_id
    for team_id, job_id in jobs:
        yield "logs", team_id, here.results(job_id).parent, None
    for team_id in Team.objects.values_list("pk", flat=True):
        yield "code", team_id, here.code / str(team_id), None
        yield "code", team_id, here.mirrors / str(team_id), None
    for team_id in Team.objects.values_list("pk", flat=True):
        yield "caches", team_id, here.cache(team_id), None
        yield "caches", team_id, here.environments(team_id), None
    for upload in Upload.objects.all():
        yield "uploads", upload.team_id, upload.volume.root, None
