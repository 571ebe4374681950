import io
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.storage import discards
from jobs.storage.actions import datasets, uploads, workspaces
from jobs.storage.models import Dataset, Upload
from runyard import SpecError


def test_each_push_is_a_new_version_and_the_old_one_stays(site):
    first, second = (
        site.push("wiki", {"a": b"old"}),
        site.push("wiki", {"a": b"new!", "b/c": b""}, site.teammate),
    )
    assert [(version.number, version.files, version.size) for version in (first, second)] == [
        (1, 1, 3),
        (2, 2, 4),
    ]
    assert (first.volume.root / "a").read_bytes() == b"old"


def test_a_version_exists_only_once_it_is_finished_and_not_empty(site):
    upload = uploads.begin(site.owner, "wiki")
    with pytest.raises(SpecError, match="at least one file"):
        datasets.finish_upload(site.owner, upload)
    upload.volume.write("a", io.BytesIO(b"a"))
    assert not Dataset.objects.exists()


def test_only_old_unfinished_uploads_are_discarded(site):
    version = site.push("wiki")
    old, fresh = uploads.begin(site.owner, "a"), uploads.begin(site.owner, "b")
    Upload.objects.filter(pk=old.pk).update(created_at=timezone.now() - timedelta(days=8))
    uploads.discard_abandoned()
    discards.purge()
    assert [item.volume.root.exists() for item in (old, fresh, version)] == [False, True, True]


@pytest.mark.parametrize("name", ["", "a/b", "../a", "a b", "a:1", "-a", "a\n"])
def test_a_bad_name_is_refused(site, name):
    for make in (uploads.begin, workspaces.create):
        with pytest.raises(SpecError, match="letters, digits"):
            make(site.owner, name)


def test_a_workspace_name_is_taken_once(site):
    workspaces.create(site.owner, "code")
    with pytest.raises(SpecError, match="already has"):
        workspaces.create(site.teammate, "code")
