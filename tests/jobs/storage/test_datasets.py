import io
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from jobs.storage import actions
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
    upload = actions.begin_upload(site.owner, "wiki")
    with pytest.raises(SpecError, match="at least one file"):
        actions.finish_upload(site.owner, upload)
    actions.write_file(site.owner, upload, "a", io.BytesIO(b"a"))
    assert not Dataset.objects.exists()


def test_only_old_unfinished_uploads_are_discarded(site):
    version = site.push("wiki")
    old, fresh = actions.begin_upload(site.owner, "a"), actions.begin_upload(site.owner, "b")
    Upload.objects.filter(pk=old.pk).update(created_at=timezone.now() - timedelta(days=8))
    actions.discard_abandoned_uploads()
    assert [item.volume.root.exists() for item in (old, fresh, version)] == [False, True, True]


def test_a_server_folder_is_copied_for_admins_only(site, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.txt").write_text("before")
    with pytest.raises(PermissionDenied):
        actions.copy_server_folder(site.lead, "wiki", str(tmp_path / "data"))
    version = actions.copy_server_folder(site.admin, "wiki", str(tmp_path / "data"))
    (tmp_path / "data" / "a.txt").write_text("after")
    assert (version.volume.root / "a.txt").read_text() == "before"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("data", "full path"),
        ("/a\0", "null"),
        ("{}/nope", "does not exist"),
        ("{}", "whole home"),
        ("{}/home/datasets", "own files"),
    ],
)
def test_a_bad_server_folder_is_refused(site, tmp_path, path, cause):
    site.push("other")
    with pytest.raises(SpecError, match=cause):
        actions.copy_server_folder(site.admin, "wiki", path.format(tmp_path))
    assert not Upload.objects.exists()


@pytest.mark.parametrize("name", ["", "a/b", "../a", "a b", "a:1", "-a", "a\n"])
def test_a_bad_name_is_refused(site, name):
    for make in (actions.begin_upload, actions.create_workspace):
        with pytest.raises(SpecError, match="letters, digits"):
            make(site.owner, name)


def test_a_workspace_name_is_taken_once(site):
    actions.create_workspace(site.owner, "code")
    with pytest.raises(SpecError, match="already has"):
        actions.create_workspace(site.teammate, "code")
