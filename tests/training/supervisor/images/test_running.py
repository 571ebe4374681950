"""Jobs in images, on real Podman, and through the real docker client with Podman as its engine."""

import os
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.containers import open_containers
from training.supervisor.launch import Mount

KEY = "-----BEGIN KEY-----\nb3BlbnNzaC1rZXk\n-----END KEY-----"


@pytest.fixture(params=["podman", pytest.param("docker", marks=pytest.mark.full)])
def each_runtime(request, podman, tmp_path):
    if request.param == "podman":
        yield request.getfixturevalue("containers")
        return
    with podman.as_docker() as env, open_containers(tmp_path, podman, "docker", env) as bench:
        yield bench


def printed(replica):
    """The log without its set-up."""
    return replica.succeed().removeprefix(replica.log(phase="image"))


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
    assert [(point["step"], point["values"]) for point in replica.events("points")] == [(3, {"loss": 0.5})]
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
