import errno
import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import pytest

from jobs import home
from jobs.scheduler import queue
from jobs.scheduler.standing import standing_of
from runyard.errors import DiskFull
from tests.support.server import Server
from tests.support.trees import write_tree
from tests.support.waiting import wait_for

POINTS = 100_000
WRITING = f"""
import os, random, time
from runyard import track
def wait_for(name):
    while not os.path.exists("/results/" + name):
        time.sleep(0.05)
print("up", flush=True)
wait_for("write")
for step in range({POINTS}):
    track.log({{"loss": random.random()}}, step=step)
print("written", flush=True)
wait_for("end")
"""


def test_launches_pause_with_a_message_and_go_on_by_themselves(site, settings, client):
    job, reserve = site.submit(), settings.RUNYARD_DISK_RESERVE
    client.force_login(site.owner)
    settings.RUNYARD_DISK_RESERVE = 2 * shutil.disk_usage(settings.RUNYARD_HOME).total
    queue.schedule()
    job.refresh_from_db()
    assert (job.state, standing_of(job).blocker) == ("queued", "disk_full")
    assert "No job starts until" in standing_of(job).summary
    assert "No job starts until" in client.get("/datasets/").text
    settings.RUNYARD_DISK_RESERVE = reserve
    queue.schedule()
    job.refresh_from_db()
    assert job.state == "starting" and "disk is full" not in client.get("/datasets/").text


def test_launches_pause_when_the_disk_that_jobs_write_to_is_full(site, monkeypatch):
    job, jobs = site.submit(), home.current().jobs
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: SimpleNamespace(free=0 if path == jobs else 1 << 40)
    )
    queue.schedule()
    job.refresh_from_db()
    assert (job.state, standing_of(job).blocker) == ("queued", "disk_full")


def test_a_page_names_a_full_disk(site, client, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    job = site.submit()
    client.force_login(site.owner)
    monkeypatch.setattr("jobs.runs.lifecycle.locked", fail)
    answer = client.post(f"/jobs/{job.pk}/kill/")
    assert answer.status_code == 507 and "The disk is full" in answer.text


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=96m", "small", folder]):
        pytest.skip("mounting a small disk needs root")
    yield folder
    subprocess.call(["umount", "--lazy", folder])


def fill(disk):
    with suppress(OSError), open(disk / "filler", "ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))


@contextmanager
def kept_full(disk):
    """As by a job that writes on and on."""
    over = threading.Event()

    def keep_filling():
        while not over.wait(0.001):
            fill(disk)

    (thread := threading.Thread(target=keep_filling)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@pytest.mark.full
def test_a_disk_with_no_byte_left_corrupts_nothing_and_can_be_freed_from_the_api(disk, tmp_path):
    server = Server(disk / "home", "--cpus", "2", env={"RUNYARD_DISK_RESERVE": "24MiB"})
    server.log, ballast = tmp_path / "log", server.home / "ballast"
    with server:
        client = server.client
        client.push_dataset("large", write_tree(tmp_path / "large", {"a": os.urandom(40 << 20)}))
        running = server.submit('python -c "$CODE"', env={"CODE": WRITING})
        server.wait_for_text(running, "up")
        wait_for(lambda: ballast.exists() and ballast.stat().st_size == 3 << 20)

        fill(disk)
        wait_for(lambda: ballast.stat().st_size < 3 << 20)
        waiting = client.job(server.submit("echo on"))
        assert waiting["queue"]["blocker"] == "disk_full"
        client.delete_dataset("large")
        assert server.text(server.wait(waiting["id"])["id"]) == "on\n"

        # The job's points are in its spool, and the database has no room for them.
        server.stop()
        (server.results(running) / "write").touch()
        log = server.results(running).with_name("attempt-1") / "replica-0/log.jsonl"
        wait_for(lambda: "written" in log.read_text())
        ballast.write_bytes(b"")
        fill(disk)
        assert "is full. Free some space" in server.manage("up", "--port", "0").stderr
        os.truncate(disk / "filler", (disk / "filler").stat().st_size - (3 << 19))
        server.start()
        saved = []
        with kept_full(disk), pytest.raises(DiskFull, match="this was not stored"):
            for number in range(1000):
                saved.append(
                    client.save_template(f"t{number}", {"name": "a", "command": "x" * 30_000})["name"]
                )
        fill(disk)
        assert client.job(running)["state"] == "running" and "written" in server.text(running)

        (disk / "filler").unlink()
        (server.results(running) / "end").touch()
        assert server.wait(running)["state"] == "succeeded"
        assert client.metric(running, "loss")["count"] == POINTS
        assert {each["name"] for each in client.templates() if each["id"]} == set(saved)
        with closing(sqlite3.connect(server.home / "runyard.sqlite3")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.full
def test_a_job_that_succeeds_on_a_full_disk_says_what_it_lost(disk, tmp_path):
    server = Server(disk / "home")
    server.log = tmp_path / "log"
    with server:
        job_id = server.submit("echo up; until [ -e go ]; do sleep 0.05; done; seq 100000")
        server.wait_for_text(job_id, "up")
        ended = server.results(job_id).with_name("attempt-1") / "replica-0/exit.json"
        server.stop()
        fill(disk)
        assert "is full. Free some space" in server.manage("signinlink").stderr.splitlines()[0]
        with kept_full(disk):
            (server.results(job_id) / "go").touch()
            wait_for(ended.exists)
        (disk / "filler").unlink()
        server.start()
        assert server.wait(job_id)["state"] == "succeeded"
        assert "were lost because the disk refused them" in server.cli("job", "info", job_id).stdout
