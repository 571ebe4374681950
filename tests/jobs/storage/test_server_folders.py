import pytest
from django.core.exceptions import PermissionDenied

from jobs.runs import mounts
from jobs.storage import discards
from jobs.storage.actions import datasets
from jobs.storage.models import Dataset
from runyard import SpecError
from tests.support.trees import write_tree


@pytest.fixture
def root(settings, tmp_path):
    settings.RUNYARD_DATASET_ROOTS = [str(tmp_path / "data")]
    write_tree(tmp_path / "data-private", {"a": b"a"})
    return write_tree(tmp_path / "data", {"wiki/a": b"abc"})


def test_a_folder_is_used_where_it_lies_and_outlasts_its_dataset(site, root):
    with pytest.raises(PermissionDenied):
        datasets.register_folder(site.lead, "wiki", f"{root}/wiki")
    version = datasets.register_folder(site.admin, "wiki", f"{root}/wiki/")
    assert (version.volume.root, version.files, version.size) == (root / "wiki", 1, 3)
    datasets.delete(site.admin, version.dataset)
    discards.purge()
    assert (root / "wiki" / "a").read_bytes() == b"abc"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("wiki", "full path"),
        ("/a\0", "full path"),
        ("{}-private", "not under"),
        ("{}/../data-private", "not under"),
        ("{}/link", "not under"),
        ("{}/nope", "not a folder"),
        ("{}/wiki/a", "not a folder"),
        ("{}/empty", "no files"),
    ],
)
def test_a_bad_folder_is_refused(site, root, path, cause):
    (root / "link").symlink_to(f"{root}-private")
    (root / "empty").mkdir()
    with pytest.raises(SpecError, match=cause):
        datasets.register_folder(site.admin, "wiki", path.format(root))
    assert not Dataset.objects.exists()


@pytest.mark.parametrize(
    ("roots", "path", "cause"),
    [([], "", "RUNYARD_DATASET_ROOTS"), (["/"], "", "whole home"), (["/"], "home/datasets", "own files")],
)
def test_the_servers_home_is_never_a_dataset(site, settings, tmp_path, roots, path, cause):
    site.push("other")
    settings.RUNYARD_DATASET_ROOTS = roots
    with pytest.raises(SpecError, match=cause):
        datasets.register_folder(site.admin, "wiki", str(tmp_path / path))


def test_a_folder_that_became_a_link_is_neither_mounted_nor_shown(site, root, client):
    version = datasets.register_folder(site.admin, "wiki", f"{root}/wiki")
    job = site.submit(datasets=[{"name": "wiki"}])
    client.force_login(site.viewer)
    listing = f"/api/v1/datasets/{version.dataset_id}/versions/1/files/"
    assert (mounts.folders(job)[0].source, client.get(listing).status_code) == (f"{root}/wiki", 200)
    (root / "wiki").rename(root / "moved")
    (root / "wiki").symlink_to(f"{root}-private")
    with pytest.raises(SpecError, match="not under"):
        mounts.folders(job)
    assert client.get(listing).status_code == 404
