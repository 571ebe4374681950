"""`runyard-server backup` and `restore`."""

import itertools
import json
import os
import shutil
import sqlite3
import stat
import threading
from contextlib import closing, suppress

import psycopg
import pytest

from jobs import home, tasks
from jobs.scheduler import queue
from jobs.storage import backup_lock, discards
from runyard.errors import DiskFull, RunyardError
from tests.support.furnished import WHAT_IT_PRINTS, answers, furnish
from tests.support.server import Server
from tests.support.trees import read_tree, write_tree
from tests.support.waiting import wait_for
from webapp.backups import stored_folders, tar
from webapp.backups.folder import BackupFolder
from webapp.server import bootstrap

STEPPING = """if [ $RUNYARD_ATTEMPT = 2 ]; then cat $RUNYARD_RESUME_FROM/w; exit; fi
mkdir checkpoint-1; echo saved > checkpoint-1/w; echo up
python -c "from runyard import track; track.checkpoint('checkpoint-1', 1)"
while :; do i=$((i + 1)); echo "step $i loss 1"; touch f$i; rm -f f$((i - 1)); sleep 0.01; done"""
# What a home has for the sake of a running server, or can make again.
NOT_KEPT = ("runyard.sqlite3", "server.", "keys.lock", "backup.lock", "ballast", "tmp", "caches", "partials")


def files_of(root):
    """Everything about each path, and which files the versions of datasets share."""
    found, first_names = {}, {}
    for path in sorted(root.rglob("*")):
        name, status = str(path.relative_to(root)), path.lstat()
        if name.startswith(NOT_KEPT) or stat.S_ISSOCK(status.st_mode):
            continue
        found[name] = [status.st_mode]
        if name.startswith("datasets"):
            found[name].append(first_names.setdefault(status.st_ino, name))
        if path.is_symlink():
            found[name].append(os.readlink(path))
        elif path.is_file():
            found[name].append(path.read_bytes())
            if "/" in name:
                found[name].append(status.st_mtime_ns)
    return found


def rows_of(server):
    if url := server.env.get("RUNYARD_DATABASE_URL"):
        with psycopg.connect(url) as database:
            tables = database.execute(
                "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
            ).fetchall()
            rows = {
                name: database.execute(f"SELECT * FROM {name} ORDER BY 1").fetchall() for (name,) in tables
            }
            counters = "SELECT sequencename, last_value FROM pg_sequences ORDER BY 1"
            return rows | {"counters": database.execute(counters).fetchall()}
    with closing(sqlite3.connect(server.home / "runyard.sqlite3")) as database:
        return list(database.iterdump())


def manage(server, *arguments):
    done = server.manage(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(params=["sqlite", "postgresql"])
def pair(request, tmp_path):
    """A server, and the one that is to be restored from it."""
    variables = [{}, {}]
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").url
        with psycopg.connect(url, autocommit=True) as database:
            database.execute("CREATE DATABASE second")
        urls = url, url.removesuffix("postgres") + "second"
        variables = [{"RUNYARD_DATABASE_URL": each} for each in urls]
    return [
        Server(tmp_path / name, "--cpus", "2", env=env) for name, env in zip("ab", variables, strict=True)
    ]


@pytest.mark.full
def test_a_live_server_comes_back_with_every_row_file_and_answer(pair, tmp_path):
    old, new = pair
    with old:
        spec = furnish(old, tmp_path)
        resumable, once = old.submit(STEPPING, preempt="resumable"), old.submit(STEPPING)
        queued = old.submit(**spec)
        wait_for(lambda: all(old.client.checkpoints(job) for job in (resumable, once)))
        said = answers(old)
        manage(old, "backup", tmp_path / "live")
        assert f"running then: {resumable}, {once}." in manage(new, "restore", tmp_path / "live")
        with new:
            assert new.token == old.token
            now = answers(new)
            for route, answer in said.items():
                assert now[route] == answer, route
            assert (new.wait(once)["reason"], new.wait(resumable)["state"]) == ("lost", "succeeded")
            assert new.text(once).startswith("up\nstep 1 loss 1\n")
            assert new.text(resumable).endswith("saved\n")
            assert new.text(new.wait(queued)["id"]).endswith(WHAT_IT_PRINTS)
        assert [old.state(job) for job in (resumable, once)] == ["running", "running"]

    # Once nothing moves, the copy can be held against the original to the byte.
    shutil.rmtree(new.home)
    if url := new.env.get("RUNYARD_DATABASE_URL"):
        with psycopg.connect(url, autocommit=True) as database:
            assert "has tables" in new.manage("restore", tmp_path / "live").stderr
            database.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    for scratch in old.home.glob("jobs/*/*/*/scratch"):
        shutil.rmtree(scratch)
    manage(old, "backup", tmp_path / "still")
    manage(new, "restore", tmp_path / "still")
    assert files_of(new.home) == files_of(old.home)
    assert rows_of(new) == rows_of(old)


@pytest.mark.full
def test_what_cannot_be_backed_up_or_restored_is_refused_and_nothing_is_overwritten(server, tmp_path):
    def refusal(server, *arguments):
        done = server.manage(*arguments)
        assert done.returncode == 1 and "Traceback" not in done.stderr
        return done.stderr

    backup, new = tmp_path / "backup", Server(tmp_path / "new")
    assert "No server has run" in refusal(new, "backup", backup)
    assert "lies in what is to be backed up" in refusal(server, "backup", server.home / "backup")
    manage(server, "backup", backup)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o700
    assert "not an empty folder" in refusal(server, "backup", backup)
    assert "not an empty folder" in refusal(server, "restore", backup)
    keys = Server(new.home, env={"RUNYARD_KEYS": str(write_tree(tmp_path / "keys", {"secret.key": b"x"}))})
    assert "would be overwritten" in refusal(keys, "restore", backup)
    assert not new.home.exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "has backup format 2. Upgrade"),
        ({"release": "1000.0"}, "made by Runyard 1000.0"),
        ({"release": None}, "backup.json is damaged"),
        ({"sha256": {"files/jobs.tar": "0" * 64}}, "jobs.tar is missing or damaged"),
        ({"sha256": {"gone": "0" * 64}}, "gone is missing or damaged"),
    ],
)
def test_a_backup_that_is_newer_or_damaged_is_named(tmp_path, change, cause):
    backup = BackupFolder(write_tree(tmp_path, {"files/jobs.tar": b"files"}))
    with pytest.raises(RunyardError, match="not a finished backup"):
        backup.verified()
    backup.seal(1.0)
    assert list(backup.verified().sha256) == ["files/jobs.tar"]
    manifest = tmp_path / "backup.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(RunyardError, match=cause):
        backup.verified()


def test_a_home_whose_restore_was_cut_short_does_not_start(tmp_path):
    (tmp_path / "restoring").touch()
    with pytest.raises(RunyardError, match="did not finish"):
        home.Home(tmp_path).prepare()


def test_a_folder_of_other_files_does_not_become_a_home(tmp_path):
    files = {"tmp/notes.txt": b"mine"}
    with pytest.raises(RunyardError, match='is no Runyard home, and holds "tmp"'):
        home.Home(write_tree(tmp_path / "used", files)).prepare()
    assert read_tree(tmp_path / "used") == files
    volume = home.Home(
        write_tree(tmp_path / "volume", {"lost+found/1": b"", ".profile": b"", "jobs/lost+found/1": b""})
    )
    volume.prepare()
    assert volume.format.exists()


@pytest.mark.full
def test_a_backup_names_a_lost_key_and_refuses_an_emptied_database(tmp_path):
    with Server(tmp_path / "home") as server:
        server.client.create_secret("key", "a value")
        server.run("true")
    write_tree(server.home, {"lost+found/1": b""})
    (server.home / "encryption.keys").unlink()
    done = server.manage("backup", tmp_path / "keyless")
    assert done.returncode == 1 and "has 1 gap" in done.stderr and "No secret can be read" in done.stderr
    assert not (tmp_path / "keyless/files/lost+found.tar").exists()
    server.env["RUNYARD_DISK_RESERVE"] = "1000TiB"
    assert "too little room" in server.manage("backup", tmp_path / "large").stderr
    del server.env["RUNYARD_DISK_RESERVE"]

    (server.home / "format").write_text("2")
    assert "Upgrade Runyard" in server.manage("createtoken", "admin").stderr
    (server.home / "format").write_text("1")
    for part in server.home.glob("runyard.sqlite3*"):
        part.write_bytes(b"")
    for command in (["backup", tmp_path / "empty"], ["up", "--port", "0"], ["doctor"]):
        done = server.manage(*command)
        assert done.returncode == 1 and "its database is empty" in done.stdout + done.stderr


def test_what_is_deleted_during_a_backup_stays_until_it_ends(site):
    folder = site.push("words").volume.root
    discards.discard(folder)
    with backup_lock.holding_off_removals():
        tasks.purge()
        assert folder.exists()
    tasks.purge()
    assert not folder.exists()


def through_tar(source, **options):
    """What tar said, and the folder as it comes back."""
    archive, copy = source.parent.parent / "packed.tar", source.parent.parent / "copy"
    said = tar.pack(source, archive, **options)
    copy.mkdir()
    tar.unpack(archive, copy)
    return said, copy / source.name


def test_a_folder_on_another_disk_is_followed_but_not_a_jobs_link(tmp_path):
    disk = write_tree(tmp_path / "disk", {"1/results/scratch/a": b"kept", "1/scratch/a": b"temp"})
    (disk / "1/results/out").symlink_to(disk)
    (tmp_path / "home").mkdir()
    (tmp_path / "home/jobs").symlink_to(disk)
    said, copy = through_tar(tmp_path / "home/jobs", left_out=["*/scratch"])
    assert said == [] and not copy.is_symlink() and (copy / "1/results/out").is_symlink()
    assert (copy / "1/results/scratch/a").read_bytes() == b"kept" and not (copy / "1/scratch").exists()


@pytest.mark.parametrize("changing", [False, True])
def test_files_that_are_replaced_meanwhile_do_not_get_each_others_contents(tmp_path, changing):
    files = {f"f{number}": f"{number} ".encode() * 100_000 for number in range(40)}
    folder, over = write_tree(tmp_path / "home/workspaces", files), threading.Event()

    def keep_saving():
        for name in itertools.takewhile(lambda _: not over.is_set(), itertools.cycle(files)):
            (tmp_path / "draft").write_bytes(files[name])
            (tmp_path / "draft").rename(folder / name)

    (saving := threading.Thread(target=keep_saving)).start()
    try:
        copy = through_tar(folder, changing=changing)[1]
    finally:
        over.set()
        saving.join()
    found = read_tree(copy)
    assert found and [name for name in found if found[name] != files[name]] == []


def test_without_roots_powers_a_read_only_file_comes_back_and_an_unreadable_one_is_named(
    tmp_path, monkeypatch
):
    if os.getuid() == 0:
        wrapper = f'#!/bin/sh\nexec setpriv --bounding-set=-all {shutil.which("tar")} "$@"\n'
        (write_tree(tmp_path / "bin", {"gtar": wrapper.encode()}) / "gtar").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    folder = write_tree(tmp_path / "home/jobs", {"locked": b"a", "read-only": b"b"})
    with suppress(OSError):
        os.setxattr(folder / "read-only", "user.note", b"1")
    (folder / "locked").chmod(0)
    (folder / "read-only").chmod(0o444)
    [line], copy = through_tar(folder)
    assert line.startswith("./jobs/locked") and "Permission denied" in line
    assert read_tree(copy) == {"read-only": b"b"}


@pytest.mark.timeout(60)
@pytest.mark.parametrize("endless", [False, True])
def test_a_backup_leaves_the_reserve_of_the_homes_disk(tmp_path, monkeypatch, endless):
    if endless:
        program = f"#!/bin/sh\nexec {shutil.which('sleep')} 600\n".encode()
        (write_tree(tmp_path / "bin", {"gtar": program}) / "gtar").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(DiskFull, match="too little room"):
        through_tar(write_tree(tmp_path / "home/jobs", {"a": b"a"}), reserve=1 << 60)


def test_folders_that_are_gone_or_only_linked_are_found(site, tmp_path):
    gone, job = site.push("words").volume.root, site.submit()
    assert stored_folders.absent() == []
    shutil.rmtree(gone)
    job.results.root.parent.rename(tmp_path / "elsewhere")
    job.results.root.parent.symlink_to(tmp_path / "elsewhere")
    assert stored_folders.absent() == [gone, job.results.root]


def test_a_job_that_started_after_the_database_was_copied_does_not_adopt_that_run(site):
    job = site.submit()
    folder = write_tree(job.results.root.parent, {"attempt-1/replica-0/claim": b"mark", "results/a": b"a"})
    queue.schedule()
    assert job.attempts.count() == 1 and read_tree(folder) == {}
    [kept] = folder.parent.glob(f"{job.pk}.orphaned-*")
    assert (kept / "results/a").exists()


def test_a_used_home_without_its_database_is_refused(site, settings):
    settings.RUNYARD_DATABASE_URL = ""
    bootstrap.check_database_kind()
    site.submit()
    with pytest.raises(RunyardError, match=r"but no runyard\.sqlite3"):
        bootstrap.check_database_kind()
