import io
import os

import pytest

from jobs import home
from jobs.storage import partials, receiving
from jobs.storage.actions import datasets, uploads, workspaces
from jobs.storage.receiving import Offer
from runyard.errors import Conflict, SpecError
from runyard.files import bundles
from runyard.files.checksums import Checksum
from tests.support.trees import read_tree

CONTENT = b"abcdef"


def offer(path="a"):
    return Offer(path, len(CONTENT), str(Checksum().add(CONTENT)))


@pytest.fixture
def volume(site):
    return workspaces.create(site.owner, "w").volume


@pytest.mark.parametrize(
    "path", ["../x", "a/../../x", "link/x", "file/x", "a\0", "\ud800", "", "d/" * 200 + "x"]
)
def test_no_way_of_sending_leads_outside(site, volume, tmp_path, path):
    (tmp_path / "outside").mkdir()
    (volume.root / "link").symlink_to(tmp_path / "outside")
    (volume.root / "file").touch()
    before = read_tree(tmp_path)
    for send in (
        lambda: receiving.receive_plain(volume, path, io.BytesIO(CONTENT)),
        lambda: receiving.receive_part(site.owner, volume, offer(path), 0, io.BytesIO(CONTENT)),
        lambda: receiving.receive_bundle(volume, io.BytesIO(bundles.frame(path, CONTENT, False))),
    ):
        with pytest.raises(SpecError):
            send()
    assert read_tree(tmp_path) == before


def test_a_link_is_replaced_or_deleted_and_its_target_is_not(site, volume, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "a").write_bytes(CONTENT)
    (volume.root / "a").symlink_to(tmp_path / "outside" / "a")
    (volume.root / "folder").symlink_to(tmp_path / "outside")
    assert receiving.plan(site.owner, volume, [offer()]) == {"a": 0}
    receiving.receive_plain(volume, "a", io.BytesIO(b"new"))
    with pytest.raises(FileNotFoundError):
        volume.remove("folder/a")
    volume.remove("folder")
    assert (read_tree(tmp_path / "outside"), read_tree(volume.root)) == ({"a": CONTENT}, {"a": b"new"})


def test_what_one_user_began_is_not_anothers_to_finish(site, volume):
    receiving.receive_part(site.owner, volume, offer(), 0, io.BytesIO(b"abc"))
    assert receiving.plan(site.owner, volume, [offer()]) == {"a": 3}
    assert receiving.plan(site.teammate, volume, [offer()]) == {"a": 0}


def test_a_partial_that_a_crash_left_linked_into_a_volume_is_not_written_again(site, volume):
    receiving.receive_part(site.owner, volume, offer(), 0, io.BytesIO(b"abc"))
    os.link(next(home.current().partials.iterdir()), volume.root / "kept")
    receiving.receive_part(site.owner, volume, offer(), 0, io.BytesIO(CONTENT))
    assert read_tree(volume.root) == {"a": CONTENT, "kept": b"abc"}


def test_only_old_partials_are_removed(site, volume):
    for user in (site.owner, site.teammate):
        receiving.receive_part(user, volume, offer(), 0, io.BytesIO(b"abc"))
    os.utime(min(home.current().partials.iterdir()), (0, 0))
    partials.remove_abandoned()
    assert len(list(home.current().partials.iterdir())) == 1


def test_a_script_stays_one_when_the_sender_cannot_tell(volume):
    volume.write("run", io.BytesIO(b"old"), executable=True)
    receiving.receive_plain(volume, "run", io.BytesIO(b"new"))
    assert volume.entry("run").executable


def test_a_version_takes_no_file_during_or_after_its_finishing(site):
    upload = site.upload("wiki")
    (upload.volume.root / ".runyard-0123456789ab.part").touch()
    with uploads.writing(upload), pytest.raises(Conflict, match="still arriving"):
        datasets.finish_upload(site.owner, upload)
    version = datasets.finish_upload(site.owner, upload)
    with pytest.raises(Conflict, match="already finished"), uploads.writing(upload):
        pass
    uploads.discard(upload)
    assert (version.files, read_tree(version.volume.root)) == (1, {"a.txt": b"a"})


def test_a_file_rewritten_within_one_tick_of_the_clock_is_not_taken_for_unchanged(site, volume):
    old, file = b"a" * 100_000, volume.root / "a"
    offered = [Offer("a", len(old), str(Checksum().add(old)))]
    file.write_bytes(old)
    moment = file.stat().st_mtime_ns
    assert receiving.plan(site.owner, volume, offered) == {}
    file.write_bytes(b"b" * len(old))
    os.utime(file, ns=(moment, moment))
    assert receiving.plan(site.owner, volume, offered) == {"a": 0}


def test_a_folder_that_is_deleted_while_files_arrive_is_a_clear_error(site, volume):
    volume.root.rmdir()
    with pytest.raises(Conflict, match="deleted"):
        receiving.plan(site.owner, volume, [offer()])
    with pytest.raises(Conflict, match="deleted"):
        receiving.receive_bundle(volume, io.BytesIO(bundles.frame("a", CONTENT, False)))


def test_a_bundles_refusal_can_be_sent_whatever_the_name(volume):
    with pytest.raises(SpecError) as refusal:
        receiving.receive_bundle(volume, io.BytesIO(b'{"path": "\\ud800", "size": 0}\n'))
    assert b"checksum" in str(refusal.value).encode()
