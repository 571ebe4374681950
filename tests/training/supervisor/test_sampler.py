import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.replicas import need_linux
from tests.support.waiting import wait_for
from training.supervisor import processes
from training.supervisor.sampler import Sampler
from training.supervisor.tcp_sockets import NetworkMeter
from training.supervisor.usage import ProcMeter

BURN = "import time\nwhile time.process_time() < 0.3: pass\n"


@contextmanager
def paused_after(source, **options):
    """A Python that has run `source` and waits for its input to close."""
    command = [sys.executable, "-c", source + "\nprint(flush=True); import sys; sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as child:
        child.stdout.readline()
        yield child


def tree(child):
    return lambda: [child.pid, *processes.descendants(child.pid)]


def test_cpu_and_disk_count_children_that_have_exited():
    need_linux()
    work = BURN + "import os; file = open('out', 'wb'); file.write(bytes(4 << 20)); os.fsync(file.fileno())"
    source = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {work!r}])"
    # Not tmp_path, which may be in memory.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, paused_after(source, cwd=folder) as child:
        _, (cpu_seconds, _, _, written) = ProcMeter().read(tree(child))
    assert cpu_seconds >= 0.25
    assert 4 << 20 <= written < 8 << 20


def test_memory_that_forked_workers_share_counts_once_also_between_measurements(monkeypatch):
    need_linux()
    monkeypatch.setattr("training.supervisor.usage._SHARING_BUDGET", 1e-9)
    source = """
import os, sys
model = b"x" * (100 << 20)
print(flush=True); input()
for _ in range(3):
    if not os.fork():
        sys.stdin.read(); os._exit(0)
"""
    with paused_after(source) as child:
        measured_before_the_forks = ProcMeter()
        measured_before_the_forks.read(tree(child))
        os.write(child.stdin.fileno(), b"\n")
        child.stdout.readline()
        for meter in (measured_before_the_forks, ProcMeter()):
            pids, (_, memory, _, _) = meter.read(tree(child))
            assert len(pids) == 4
            assert 100 << 20 < memory < 150 << 20


def test_network_counts_the_jobs_own_traffic_with_others_only():
    need_linux()
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"""
import socket
own = socket.create_server(("127.0.0.1", 0))
near, far = socket.create_connection(own.getsockname()), own.accept()[0]
near.sendall(bytes(50_000))
outside = socket.create_connection({server.getsockname()})
outside.sendall(bytes(30_000))
outside.recv(20_000, socket.MSG_WAITALL)
"""

        def answer():
            connection = server.accept()[0]
            connection.recv(30_000, socket.MSG_WAITALL)
            connection.sendall(bytes(20_000))
            return connection

        with ThreadPoolExecutor(1) as pool:
            answered = pool.submit(answer)
            with paused_after(source) as child, answered.result():
                meter = NetworkMeter()
                assert meter.read([child.pid]) == pytest.approx((20_000, 30_000), abs=2)
                assert meter.read([child.pid]) == (0, 0)


def test_without_proc_what_cannot_be_measured_is_null(monkeypatch):
    monkeypatch.setattr(processes, "HAS_PROC", False)
    with paused_after(BURN) as child:
        job = Sampler(tree(child)).sample()["job"]
    assert job.pop("cpu_percent") > 0
    assert job.pop("memory_bytes") > 0
    assert list(job.values()) == [None] * 4


@pytest.mark.parametrize("lacking", ["HAS_PROC", "_LISTS_CHILDREN"])
def test_processes_are_found_on_systems_that_tell_less(monkeypatch, lacking):
    monkeypatch.setattr(processes, lacking, False)
    mark = os.urandom(8).hex()
    source = "import subprocess; subprocess.Popen(['cat'])"
    with paused_after(source, env=os.environ | {processes.MARK_VARIABLE: mark}) as child:
        (grandchild,) = processes.descendants(child.pid)
        assert set(wait_for(lambda: len(found := processes.marked(mark)) == 2 and found)) == {
            child.pid,
            grandchild,
        }


def test_a_running_job_is_sampled(each_mode):
    need_linux()
    replica = each_mode.python("model = b'x' * (80 << 20)\nwhile True: pass")

    def loaded():
        jobs = [event["devices"]["job"] for event in replica.events("sample")]
        return next((job for job in jobs if job["memory_bytes"] > 80 << 20), None)

    job = replica.until(loaded)
    assert job["cpu_percent"] > 0
    assert job["network_send_bytes_per_second"] == 0
    assert list(replica.events("sample")[0]["devices"]) == ["job"]


def test_the_sampler_runs_alone():
    with paused_after("") as child:
        command = [sys.executable, "-m", "training.supervisor.sampler", str(child.pid)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as sampler:
            line = sampler.stdout.readline()
            sampler.send_signal(signal.SIGTERM)
    assert json.loads(line)["devices"]["job"]["memory_bytes"] > 0
