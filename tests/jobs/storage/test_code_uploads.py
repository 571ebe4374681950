import fcntl
import io
import os
import tarfile
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import home, tasks
from jobs.runs.actions import kill
from jobs.runs.templates import save_template
from jobs.storage.actions import code
from jobs.storage.models import CodeUpload
from runyard import JobSpec
from runyard.errors import Conflict, SpecError
from tests.support.git import Repository
from tests.support.trees import ODD_NAMES, read_tree, tarred
from training.supervisor.code_archive import unpack
from training.supervisor.launch import SetupError
from training.supervisor.mirrors import lock_of


def special(name, kind, destination=""):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = kind, destination
    return entry


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"../a": b"a"}, "outside the folder"),
        ({"/a": b"a"}, "outside the folder"),
        ({special("up", tarfile.SYMTYPE, ".."): b"", "up/a": b"a"}, "under a link"),
        ({special("a", tarfile.SYMTYPE, "../a"): b"", "./a": b"a"}, "twice"),
        ({special("a", tarfile.LNKTYPE, "../a"): b""}, "no file, folder or symbolic link"),
        ({special("a", tarfile.FIFOTYPE): b""}, "no file, folder or symbolic link"),
    ],
)
def test_an_archive_that_could_write_elsewhere_is_refused_by_server_and_node(site, tmp_path, files, cause):
    with pytest.raises(SpecError, match=cause):
        site.push_code(files)
    (tmp_path / "code.tar.gz").write_bytes(tarred(files))
    with pytest.raises(SetupError, match=cause):
        unpack(tmp_path / "code.tar.gz", tmp_path / "job/code", lambda: None)
    assert read_tree(tmp_path / "job") == read_tree(home.current().root) == {}


def test_what_is_cut_short_or_too_large_is_refused(site, settings):
    for body in (b"", b"text", tarred({"a": os.urandom(50_000)})[:-5]):
        with pytest.raises(SpecError, match="not a whole gzipped tar"):
            code.receive(site.owner, io.BytesIO(body).read)
    settings.RUNYARD_CODE_LIMIT = 1000
    assert site.push_code({"a": bytes(1000)}).size == 1000
    with pytest.raises(SpecError, match="Code may have"):
        site.push_code({"a": bytes(1000), "b": b"b"})


def test_the_output_of_git_archive_is_taken_with_its_commit(site, tmp_path):
    repository, files = Repository(tmp_path / "repo"), dict.fromkeys(ODD_NAMES, b"a")
    commit = repository.commit(files)
    repository.git("archive", "-o", str(tmp_path / "a.tar.gz"), "HEAD")
    upload = code.receive(site.owner, io.BytesIO((tmp_path / "a.tar.gz").read_bytes()).read)
    unpack(upload.archive, tmp_path / "out", lambda: None)
    assert (upload.commit, upload.files, read_tree(tmp_path / "out")) == (commit, len(files), files)


def test_a_digest_means_nothing_to_another_team(site):
    upload = site.push_code()
    assert site.push_code(user=site.teammate) == code.offer(site.teammate, upload.digest) == upload
    assert code.offer(site.outsider, upload.digest) is None
    with pytest.raises(SpecError, match="The team other has no such uploaded folder"):
        site.submit(site.outsider, code={"upload": upload.digest})


def test_a_folder_cannot_be_deleted_under_a_job_and_can_be_sent_again(site):
    upload = site.push_code()
    job = site.submit(code={"upload": upload.digest})
    with pytest.raises(Conflict, match=f"job {job.pk}"):
        code.delete(site.owner, upload)
    kill(site.owner, job)
    code.delete(site.owner, upload)
    again = site.push_code()
    tasks.purge()
    assert (upload.archive.exists(), again.archive.exists()) == (False, True)


def test_only_old_uploads_that_nothing_names_are_cleaned_up(site):
    uploads = launched, saved, offered, unused = [site.push_code({name: b"a"}) for name in "abcd"]
    kill(site.owner, site.submit(code={"upload": launched.digest}))
    save_template(site.owner, "t", JobSpec(name="a", command="true", code={"upload": saved.digest}))
    CodeUpload.objects.update(offered_at=timezone.now() - timedelta(days=8))
    code.offer(site.owner, offered.digest)
    tasks.purge()
    tasks.purge()
    assert [upload for upload in uploads if not upload.archive.exists()] == [unused]
    assert set(CodeUpload.objects.all()) == {launched, saved, offered}


def test_only_mirrors_that_are_long_unused_are_cleaned_up(site):
    mirrors = _, old, busy = [home.current().mirrors / "1" / name for name in "abc"]
    for mirror in mirrors:
        mirror.mkdir(parents=True)
        lock_of(mirror).touch()
    for mirror in (old, busy):
        os.utime(lock_of(mirror), (0, 0))
    with open(lock_of(busy)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        tasks.purge()
    assert [mirror for mirror in mirrors if not mirror.exists()] == [old]
