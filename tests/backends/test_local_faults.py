"""Whole jobs through a real server, with things going wrong."""

import os
import signal
import uuid

import psutil
import pytest

from tests.support.server import Server
from tests.support.waiting import wait_for


@pytest.fixture
def script(server, tmp_path):
    """Submits Python source as a script job."""

    def submit(source, **spec):
        name = uuid.uuid4().hex
        (tmp_path / "train.py").write_text(source)
        server.client.push_dataset(name, tmp_path / "train.py")
        return server.submit(script="/code/train.py", datasets=[{"name": name, "mount": "/code"}], **spec)

    return submit


def processes_marked(mark):
    return [
        process for process in psutil.process_iter(["cmdline"]) if mark in (process.info["cmdline"] or [])
    ]


def test_a_crashing_script_fails_with_its_exit_code_and_whole_log(server, script):
    job = server.wait(
        script("import sys\nfor n in range(1000): print(n)\nprint('why', file=sys.stderr)\nsys.exit(7)")
    )
    assert (job["state"], job["reason"], job["exit_code"]) == ("failed", "exit", 7)
    assert "7" in job["diagnosis"]["summary"]
    assert server.text(job["id"]).split() == [*map(str, range(1000)), "why"]
    assert ["".join(server.client.logs(job["id"], rank=rank))[:2] for rank in (0, 1)] == ["0\n", ""]


def test_work_left_in_the_background_is_ended_with_a_notice(server):
    def notices(command):
        return [event["message"] for event in server.run(command)["history"] if not event["state"]]

    assert "add `wait`" in notices("sleep 600 &")[0]
    assert notices("sleep 0.1 & wait") == []


def test_nothing_survives_a_kill_and_the_slots_are_freed_only_then(server, script):
    mark = uuid.uuid4().hex
    stubborn = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork(): os._exit(0)
    print("detached")
time.sleep(600)
"""
    job = script(stubborn, args=[mark], processes=2, instance="cpu.4")
    wait_for(lambda: server.text(job).count("detached") == 2)
    waiting = server.submit("true")
    assert len(processes_marked(mark)) >= 4
    assert server.client.kill(job)["state"] == "stopping"
    wait_for(lambda: server.state(waiting) != "queued")
    assert processes_marked(mark) == []
    assert (server.state(job), server.client.kill(job)["reason"]) == ("killed", "user")


def test_a_killed_job_that_exits_0_is_killed_with_its_last_words_stored(server):
    job = server.submit("trap 'seq 100; exit 0' TERM; echo ready; sleep 600 & wait")
    server.wait_for_text(job, "ready")
    server.client.kill(job)
    assert server.wait(job)["state"] == "killed"
    assert [word for word in server.text(job).split() if word.isdigit()] == [str(n) for n in range(1, 101)]


def test_a_kill_that_races_the_launch_leaves_at_most_one_start(server):
    for _ in range(10):
        job = server.submit("printf x >> starts; sleep 600")
        server.client.kill(job)
        assert server.wait(job)["state"] == "killed"
        assert [file.read_text() for file in server.results(job).iterdir()] in ([], [""], ["x"])


def test_a_job_past_its_time_limit_fails(server):
    job = server.run("sleep 600", max_runtime=1)
    assert (job["state"], job["reason"]) == ("failed", "time_limit")


def test_a_killed_supervisor_ends_its_job_as_lost(server):
    mark = uuid.uuid4().hex
    job = server.submit(f"python -c 'print(\"up\"); import time; time.sleep(600)' {mark}")
    server.wait_for_text(job, "up")
    assert processes_marked(mark)
    os.kill(int(next(server.results(job).parent.glob("*/*/supervisor.pid")).read_text()), signal.SIGKILL)
    ended = server.wait(job)
    assert (ended["state"], ended["reason"]) == ("failed", "lost")
    assert (processes_marked(mark), server.text(job)) == ([], "up\n")


def test_50_megabytes_of_unwatched_output_arrive_whole(server):
    job = server.run("seq -f '%099.0f' 500000")["id"]
    assert server.text(job) == "".join(f"{n:099}\n" for n in range(1, 500001))


@pytest.mark.full
def test_two_torchrun_jobs_start_together(server, script):
    source = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
print("sum", int(total), "port", os.environ["MASTER_PORT"])
dist.destroy_process_group()
"""
    jobs = [script(source, processes=2, instance="cpu.2") for _ in range(2)]
    assert [server.wait(job)["state"] for job in jobs] == ["succeeded"] * 2
    reports = {
        line for job in jobs for line in server.text(job).splitlines() if line.startswith("sum 2 port")
    }
    assert len(reports) == 2


def test_the_log_reads_as_a_terminal_would_show_it(server):
    source = r"""
import os, time
for n in range(10001): os.write(1, b'\router %d\n\rinner %d\x1b[A' % (n, n))
os.write(1, b'\n\n\x1b[31mcaf\xc3'); time.sleep(0.5); os.write(1, b'\xa9\x1b[0m \xff\x00!\n')
"""
    job = server.run('python -c "$SOURCE"', env={"SOURCE": source})["id"]
    assert server.text(job) == "outer 10000\ninner 10000\ncafé \ufffd\ufffd!\n"


def test_jobs_outlive_a_killed_server_with_no_line_or_point_lost_or_repeated(tmp_path):
    counter = """
import os, time
from runyard import track
for n in range(3000):
    print(n)
    track.log({"n": n}, step=n)
    time.sleep(0.0005)
    if n in (1000, 2000):
        open(f"at-{n}", "w").close()
        while not os.path.exists(f"go-{n}"): time.sleep(0.02)
"""
    with Server(tmp_path / "home", "--cpus", "2") as server:
        job = server.submit('python -c "$SOURCE"', env={"SOURCE": counter})
        short = server.submit("until [ -e go ]; do sleep 0.05; done; echo done; exit 4")
        queued = server.submit("echo next", instance="cpu.2")
        wait_for(lambda: server.client.metric_names(job))
        server.stop(signal.SIGKILL)

        (server.results(short) / "go").touch()
        (server.results(job) / "go-1000").touch()
        wait_for((server.results(job) / "at-2000").exists)
        server.start()
        assert (server.wait(short)["exit_code"], server.text(short)) == (4, "done\n")
        assert (server.state(job), server.state(queued)) == ("running", "queued")
        (server.results(job) / "go-2000").touch()

        assert [server.wait(one)["state"] for one in (job, queued)] == ["succeeded"] * 2
        assert server.text(job).split() == [str(n) for n in range(3000)]
        assert server.client.metric(job, "n", points=3000)["steps"] == list(range(3000))
