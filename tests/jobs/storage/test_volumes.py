import io
import os

import pytest

from jobs.storage.volumes import Volume
from runyard import SpecError


@pytest.fixture
def volume(tmp_path):
    root = tmp_path / "volume"
    (root / "step-2").mkdir(parents=True)
    (root / "step-10").mkdir()
    (root / "step-2" / "weights").write_text("inside")
    (tmp_path / "secret").write_text("outside")
    (root / "latest").symlink_to("step-2")
    (root / "step-2" / "loop").symlink_to("..")
    (root / "out-file").symlink_to(tmp_path / "secret")
    (root / "out-folder").symlink_to("..")
    os.mkfifo(root / "pipe")
    return Volume(root)


@pytest.mark.parametrize(
    "path", ["../secret", "out-file", "out-folder/secret", "step-2/../../secret", "pipe", "a\0"]
)
def test_no_read_leaves_the_volume_or_hangs(volume, path):
    with pytest.raises(OSError):
        volume.open(path)


def test_a_link_swapped_in_after_the_check_is_not_followed(volume, monkeypatch):
    monkeypatch.setattr(Volume, "_resolve", lambda self, path: path.split("/"))
    for path in ("out-file", "out-folder/secret"):
        with pytest.raises(OSError):
            volume.open(path)


def test_a_link_that_stays_inside_is_followed(volume):
    with volume.open("latest/weights") as file:
        assert file.read() == b"inside"


def test_listing_is_in_natural_order_and_tells_nothing_of_the_outside(volume):
    assert [(entry.name, entry.kind, entry.size) for entry in volume.entries()] == [
        *[("latest", "folder", 0), ("step-2", "folder", 0), ("step-10", "folder", 0)],
        *[("out-file", "other", 0), ("out-folder", "other", 0), ("pipe", "other", 0)],
    ]


def test_a_walk_finds_each_file_once_despite_loops(volume):
    assert [entry.path for entry in volume.walk() if entry.kind == "file"] == ["step-2/weights"]
    assert [entry.path for entry in volume.walk("latest") if entry.kind == "file"] == ["latest/weights"]


def test_a_name_that_is_not_utf8_can_be_listed_and_opened(volume):
    (volume.root / "step-10" / os.fsdecode(b"caf\xe9")).write_text("x")
    (entry,) = volume.entries("step-10")
    assert entry.name == "caf\\xe9"
    with volume.open(entry.path) as file:
        assert file.read() == b"x"


@pytest.mark.parametrize("path", ["../new", "out-folder/new", "step-2", "", "step-2/weights/new", "x" * 300])
def test_a_bad_write_is_refused_and_leaves_nothing(volume, tmp_path, path):
    before = sorted(os.walk(tmp_path))
    with pytest.raises(SpecError):
        volume.write(path, io.BytesIO(b"new"))
    assert sorted(os.walk(tmp_path)) == before


def test_a_write_replaces_a_link_and_not_its_target(volume, tmp_path):
    volume.write("out-file", io.BytesIO(b"new"))
    assert ((volume.root / "out-file").read_text(), (tmp_path / "secret").read_text()) == ("new", "outside")
