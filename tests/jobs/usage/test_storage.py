import os
import shutil
import uuid
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from jobs import hints, home
from jobs.scheduler import reconcile
from jobs.storage.actions import workspaces
from jobs.usage import disk, storage
from jobs.usage.models import KINDS, Measurement

UNIT = 1 << 16  # whole blocks on any file system


def write(path, units):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.urandom(units * UNIT))
    return path


def measured(site):
    storage.request_measurement(site.admin)
    storage.measure_if_due()
    rows = storage.report(site.admin).teams
    return {row.team.name: {kind: size / UNIT for kind, size in row.by_kind.items() if size} for row in rows}


def test_each_kind_is_counted_for_its_team(site):
    site.push("d", {"a": os.urandom(UNIT)})
    site.push_model("m", {"a": os.urandom(2 * UNIT)})
    write(workspaces.create(site.owner, "w").volume.root / "deep/er/a", 3)
    job = site.submit()
    write(job.results.root / "a", 4)
    write(home.current().spool(job.pk, 1, 0) / "log.jsonl", 5)
    write(home.current().code / str(site.team.pk) / "a", 2)
    write(home.current().mirrors / str(site.team.pk) / "a", 4)
    write(home.current().cache(site.team.pk) / "a", 6)
    write(home.current().environments(site.team.pk) / "a", 1)
    site.upload("u", {"a": os.urandom(8 * UNIT)})
    write(site.submit(site.outsider).results.root / "a", 8)
    write(home.current().partials / "a", 9)
    write(home.current().database, 10)
    assert measured(site) == {"default": dict(zip(KINDS, range(1, 9), strict=True)), "other": {"results": 8}}
    report = storage.report(site.admin)
    assert (report.partial_bytes, report.other_bytes, report.unread_folders) == (9 * UNIT, 10 * UNIT, 0)
    assert 0 < report.free_bytes < report.disk_bytes


def test_a_shared_file_counts_once_and_a_registered_folder_not_at_all(site, tmp_path):
    first, second = (site.push("d", {name: os.urandom(UNIT)}) for name in "ab")
    os.link(first.volume.root / "a", second.volume.root / "a")
    os.link(first.volume.root / "a", site.submit().results.root / "a")
    write(tmp_path / "corpus/a", 5)
    first.dataset.versions.create(
        number=3, key=uuid.uuid4(), files=1, size=5 * UNIT, owner=site.admin, server_path=tmp_path / "corpus"
    )
    assert measured(site)["default"] == {"datasets": 2}
    assert storage.report(site.admin).other_bytes == 0


def test_links_are_not_followed_and_holes_take_no_space(tmp_path):
    root = write(tmp_path / "root/a", 1).parent
    (root / "file").symlink_to(write(tmp_path / "o/big", 9))
    (root / "folder").symlink_to("../o")
    (root / "loop").symlink_to(".")
    (tmp_path / "alias").symlink_to("o")
    os.mkfifo(root / "pipe")
    with open(root / "sparse", "wb") as file:
        file.truncate(1 << 30)
    assert disk.Tally().measure(root) // UNIT == 1
    assert disk.Tally().measure(tmp_path / "alias") == 0


def test_files_and_folders_may_vanish_or_become_links_during_the_walk(tmp_path, monkeypatch):
    root = tmp_path / "root"
    for name in ("kept", "gone", "removed/a", "swapped/a", "../outside/a"):
        write(root / name, 1)
    scandir = os.scandir

    @contextmanager
    def scandir_beside_a_busy_job(folder):
        monkeypatch.setattr(os, "scandir", scandir)
        children = list(scandir(folder))
        (root / "gone").unlink()
        yield children
        shutil.rmtree(root / "removed")
        shutil.rmtree(root / "swapped")
        (root / "swapped").symlink_to(tmp_path / "outside")

    monkeypatch.setattr(os, "scandir", scandir_beside_a_busy_job)
    tally = disk.Tally()
    assert (tally.measure(root), tally.unread_folders) == (UNIT, 0)


def test_folders_nested_too_deep_are_reported_not_entered(tmp_path):
    write(tmp_path.joinpath(*"a" * disk.MAX_DEPTH, "file"), 1)
    write(tmp_path.joinpath(*"a" * (disk.MAX_DEPTH + 1), "file"), 2)
    tally = disk.Tally()
    assert (tally.measure(tmp_path), tally.unread_folders) == (UNIT, 1)


def test_a_request_only_asks_and_the_figures_stay_until_the_next_walk(site):
    results = site.submit().results.root
    assert storage.report(site.admin).measured_at is None
    measured(site)
    write(results / "a", 1)
    storage.measure_if_due()
    assert not storage.report(site.admin).measuring
    storage.request_measurement(site.admin)
    report = storage.report(site.admin)
    assert (report.measuring, report.teams[0].total, site.sent[-1]) == (True, 0, (hints.MEASURE_STORAGE,))
    with pytest.raises(PermissionDenied):
        storage.request_measurement(site.lead)


def test_a_request_during_a_walk_gets_a_walk_of_its_own(site, monkeypatch):
    results = site.submit().results.root
    folders = storage._folders

    def folders_then_a_request():
        yield from folders()
        monkeypatch.setattr(storage, "_folders", folders)
        write(results / "late", 1)
        storage.request_measurement(site.admin)
        storage.measure_if_due()

    monkeypatch.setattr(storage, "_folders", folders_then_a_request)
    assert measured(site)["default"] == {"results": 1}


@pytest.mark.parametrize(
    ("took_minutes", "hours_ago", "again"), [(0, 0.5, False), (0, 1, True), (6, 4, False), (6, 6, True)]
)
def test_unasked_it_is_measured_hourly_or_less_often_if_that_takes_long(site, took_minutes, hours_ago, again):
    site.submit()
    ended_at = timezone.now() - timedelta(hours=hours_ago)
    Measurement.objects.create(pk=1, started_at=ended_at - timedelta(minutes=took_minutes), ended_at=ended_at)
    reconcile.tidy()
    assert (hints.MEASURE_STORAGE,) in site.sent
    storage.measure_if_due()
    assert (storage.report(site.admin).measured_at > ended_at) == again
