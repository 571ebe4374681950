import os
import shutil
import stat
import subprocess
import sys

import psutil
import pytest

from jobs.executors.base import Phase
from tests.support.replicas import Replica, open_bench
from training.supervisor.spool import Spool


@pytest.fixture
def bench(tmp_path):
    with open_bench(tmp_path, "none") as bench:
        yield bench


def test_the_supervisor_is_detached_and_inherits_nothing(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNYARD_DATABASE_URL", "postgres://server")
    children = psutil.Process().children()
    with open(tmp_path / "database", "w") as database:
        os.set_inheritable(database.fileno(), True)
        replica = bench.start("echo ready; sleep 600").until_printed("ready")
    supervisor = replica.supervisor()
    assert set(psutil.Process().children()) <= set(children)
    assert os.getsid(supervisor.pid) == supervisor.pid
    assert database.name not in [file.path for file in supervisor.open_files()]
    assert "RUNYARD_DATABASE_URL" not in supervisor.environ()
    assert stat.S_IMODE(replica.spool.launch.stat().st_mode) == 0o600


def test_a_job_outlives_the_killed_process_that_started_it(bench):
    replica = bench.prepare("until [ -e go ]; do sleep 0.02; done; echo finished")
    server = """
import os, sys
from jobs.executors.local import Launch, LocalExecutor, Spool
LocalExecutor().start(Spool(sys.argv[1]), Launch.from_json(sys.argv[2]))
os.killpg(os.getpid(), 9)
"""
    command = [sys.executable, "-c", server, replica.spool.folder, replica.launch.to_json()]
    assert subprocess.run(command, start_new_session=True).returncode == -9
    (replica.results / "go").touch()
    assert replica.succeed() == "finished\n"


def test_after_a_reboot_the_job_is_lost_and_its_files_hold_whole_records(bench, tmp_path):
    before = bench.start("echo hello")
    before.succeed()
    after = Replica(bench.executor, Spool(tmp_path / "rebooted"), before.launch)
    shutil.copytree(before.spool.folder, after.spool.folder, ignore=shutil.ignore_patterns("scratch"))
    after.spool.exit.write_bytes(b"")
    # The supervisor's number now belongs to a living stranger.
    after.spool.supervisor_pid.write_text(str(os.getpid()))
    with after.spool.log.open("ab") as log:
        log.write(b'{"time": 1, "ra\0\0\0')
    assert after.status().exit.cause == "lost"
    assert after.spool.log.read_bytes() == before.spool.log.read_bytes()


def test_a_supervisor_told_to_end_stops_its_job_gracefully(bench):
    replica = bench.start("trap 'echo saved; exit' TERM; echo ready; sleep 600 & wait").until_printed("ready")
    replica.supervisor().terminate()
    assert replica.wait().cause == "lost"
    assert replica.log().endswith("saved\n")


def test_a_supervisor_that_cannot_run_is_a_setup_failure(bench, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    record = bench.start("true").wait()
    assert (record.cause, record.exit_code) == ("setup", None)
    assert "/no/such/python" in record.message


def test_a_spool_that_cannot_be_made_is_a_setup_failure(bench, tmp_path):
    (tmp_path / "file").touch()
    replica = Replica(bench.executor, Spool(tmp_path / "file" / "spool"), bench.prepare("true").launch)
    status = replica.start().status()
    assert (status.phase, status.exit.cause) == (Phase.ENDED, "setup")
    assert "Not a directory" in status.exit.message


def test_a_launch_file_from_another_version_is_a_setup_failure(bench, monkeypatch):
    monkeypatch.setattr("training.supervisor.launch.LAUNCH_FORMAT", 99)
    record = bench.start("true").wait()
    assert record.cause == "setup"
    assert "format 99" in record.message
