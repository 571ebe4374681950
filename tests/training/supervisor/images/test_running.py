"""Jobs in images, on real Podman, and through the real docker client with Podman as its engine."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import needs
from tests.support.containers import printed
from tests.support.replicas import free_port, survivors
from tests.support.waiting import wait_for
from training.supervisor.launch import Mount, Secrets

KEY = "-----BEGIN KEY-----\nb3BlbnNzaC1rZXk\n-----END KEY-----"
STUBBORN = """
    trap 'echo asked' TERM; setsid sh -c 'trap "" TERM; sleep 600' &
    echo up; while :; do sleep 0.02; done 2>&-
"""


def test_a_command_gets_its_mounts_variables_and_metrics(each_runtime, podman):
    image = podman.image(
        "app",
        {"app/marker": "", "etc/passwd": "app:x:1000:1000::/app:/bin/sh\n"},
        env={"PATH": "/opt/tools:/bin", "OWN": "image", "BOTH": "image", "PYTHONPATH": "/opt/lib"},
        entrypoint=["false"],
        workdir="/app",
        user="app",
    )
    # Podman's imitation of Docker's API loses the quoting that the client sends.
    odd = each_runtime.folder / ('a b,c:d="é' if each_runtime.found["runtime"] == "podman" else "a b:é")
    odd.mkdir()
    mounts = [each_runtime.mount("/data"), Mount(str(odd), "/my work:é", True, "WORK")]
    command = """
        pwd; echo "$PATH $OWN $BOTH $PYTHONPATH $HOME $RUNYARD_JOB_ID $DATA"; cat /data/file
        touch /data/new 2>/dev/null || echo read-only
        echo made > "$WORK/new"; echo result > /results/new; touch ./in-image /tmp/x "$HF_HOME"
        echo '{"step": 3, "loss": 0.5}' >> "$RUNYARD_METRICS"; ls /run/runyard/python/runyard/track.py
    """
    replica = each_runtime.start(
        f"set -e; {command}", image=image, workdir="", mounts=mounts, env={"BOTH": "job"}
    )
    assert printed(replica).splitlines() == [
        "/app",
        "/opt/tools:/bin image job /opt/lib:/run/runyard/python /app 7 /data",
        "content",
        "read-only",
        "/run/runyard/python/runyard/track.py",
    ]
    assert replica.curves() == {"loss": [(3, 0.5)]}
    assert {path.stat().st_uid for path in (odd / "new", replica.results / "new")} == {os.getuid()}
    assert podman.containers() == []


def test_an_image_alone_runs_its_command_even_with_no_shell(containers, podman):
    files = {"bin/echo": Path(needs.program("busybox")).read_bytes()}
    image = podman.image("bare", files, busybox=False, entrypoint=["echo", "a  b"], cmd=["$HOME"])
    jobs = [
        containers.start(image=image, workdir="", **fields)
        for fields in ({}, {"args": ["--flag", ""]}, {"command": "true"}, {"script": "/bin/echo"})
    ]
    assert [printed(job) for job in jobs[:2]] == ["a  b $HOME\n", "a  b --flag \n"]
    for job, lacking in zip(jobs[2:], ["neither bash nor sh", "no python or python3"], strict=True):
        assert job.wait().cause == "setup"
        assert f"The image has {lacking}" in job.wait().message


@pytest.mark.full
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "The image has no ENTRYPOINT or CMD."),
        ({"cmd": ["train"]}, "The image has no program train that can be run."),
    ],
)
def test_an_image_with_nothing_to_run_says_so(containers, podman, settings, message):
    record = containers.start(image=podman.image("idle", **settings), workdir="").wait()
    assert (record.cause, record.message[: len(message)]) == ("setup", message)


def test_variables_reach_the_job_and_not_the_runtime(each_runtime, podman):
    image = podman.image("preloading", env={"LD_PRELOAD": "/opt/own.so", "LC_ALL": "C.UTF-8"})
    env = {"PATH": "/bin:/nowhere", "DOCKER_HOST": "unix:///nowhere", "CONTAINERS_CONF": "/nowhere"}
    command = 'printf %s "$KEY" | wc -l; echo "$KEY" $LD_PRELOAD $LC_ALL $DOCKER_HOST; echo up; sleep 600'
    job = each_runtime.start(command, image=image, env=env, secrets=Secrets({"KEY": KEY}, [KEY]))
    job.until_printed("up\n")
    assert "\n2\n" in job.log() and " /opt/own.so C.UTF-8 unix:///nowhere\n" in job.log()

    (name,) = podman.containers()
    seen = [podman("inspect", name).encode()]
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            seen.append(" ".join(process.cmdline()).encode())
    seen += [str(process.environ()).encode() for process in job.processes()]
    for top in (podman.folder / "run", podman.folder / "store/overlay-containers", job.spool.folder):
        seen += [path.read_bytes() for path in top.rglob("*") if path.is_file()]
    assert [data for data in seen if b"b3BlbnNzaC1rZXk" in data] == []


def test_a_kill_gives_grace_and_then_leaves_nothing(each_runtime, podman):
    job = each_runtime.start(STUBBORN, grace_seconds=0.3).until_printed("up\n")
    inside = processes_in(job)
    record = job.stop().wait()
    assert (record.cause, record.exit_code, job.log()[-6:]) == ("stopped", 137, "asked\n")
    assert len(inside) >= 3 and survivors(inside) == [] and podman.containers() == []


@pytest.mark.full
def test_the_time_limit_holds(containers):
    assert containers.start("sleep 600", max_runtime=0.2).wait().cause == "time_limit"


@pytest.mark.parametrize("killed", ["supervisor", pytest.param("all outside", marks=pytest.mark.full)])
def test_the_container_goes_with_its_supervisor(containers, podman, killed):
    job = containers.start(STUBBORN).until_printed("up\n")
    inside, outside = processes_in(job), job.processes()
    for process in [*(outside if killed == "all outside" else []), job.supervisor()]:
        process.kill()
    assert job.wait().cause == "lost"
    if killed == "all outside":
        job.executor.cleanup(job.spool)
    assert survivors(inside) == [] and podman.containers() == []


@pytest.mark.full
def test_a_job_outlives_the_runtimes_client(containers, podman):
    job = containers.start("echo up; until [ -e done ]; do sleep 0.02; done; echo on").until_printed("up\n")
    next(process for process in job.processes() if process.name() == "podman").kill()
    (job.results / "done").touch()
    assert printed(job) == "up\non\n" and podman.containers() == []


@pytest.mark.full
def test_limits_hold_and_only_the_kernels_word_counts_as_out_of_memory(each_runtime, podman):
    hungry = each_runtime.start("head -c 200m /dev/zero | sort", memory_bytes=64 << 20)
    killed = each_runtime.start("kill -9 $$", memory_bytes=64 << 20)
    assert (hungry.wait().cause, killed.wait().cause, killed.wait().exit_code) == (
        "out_of_memory",
        "exit",
        137,
    )
    quota = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>&- | cut -d' ' -f1"
    job = each_runtime.start(f"{quota}; df -m /dev/shm | awk 'NR == 2 {{print $2}}'", cpus=1)
    assert printed(job).split() == ["100000", "256"]


@pytest.mark.full
def test_telemetry_is_of_the_containers_processes(containers):
    job = containers.start("held=$(head -c 40m /dev/zero | tr '\\0' x); echo up; while :; do :; done")
    job.until(lambda: any(each["devices"]["job"]["memory_bytes"] > 40 << 20 for each in job.events("sample")))
    assert job.events("sample")[-1]["devices"]["job"]["cpu_percent"] > 0


@pytest.mark.full
def test_ports_are_reached_only_through_the_door(each_runtime):
    port = free_port()
    command = f"echo $RUNYARD_JOB_NAME > index.html; ip route | grep -c default; exec httpd -f -p {port}"
    fields = {"ports": [port], "own_network": True, "outbound": "slirp4netns"}
    jobs = [each_runtime.start(command, name=name, **fields) for name in ("first", "second")]
    for job in jobs:
        stream, _ = job.until_answering(port).knock(port=port)
        with stream:
            stream.write(b"GET / HTTP/1.0\r\n\r\n")
            stream.flush()
            assert stream.read().decode().endswith(f"{job.launch.name}\n")
        job.until_printed("\n1\n")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    helpers = [process for job in jobs for process in job.processes()]
    assert [job.stop().wait().cause for job in jobs] == ["stopped"] * 2
    wait_for(lambda: not survivors(helpers))


def processes_in(job):
    init = psutil.Process(int((job.spool.scratch / "init.pid").read_text()))
    return [init, *init.children(recursive=True)]
