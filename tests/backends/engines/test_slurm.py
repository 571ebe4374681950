"""What only Slurm does."""

import os
import shutil
import signal
from contextlib import ExitStack

import pytest

from tests.docs import elsewhere
from tests.docs.reader import type_at
from tests.support import needs, nvml
from tests.support.containers import PASSWORD, USER, Contents, Registry
from tests.support.engines import EngineServer, slurm_server
from tests.support.ports import App, visitor
from tests.support.server import BIN
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full

# Takes Pyxis's options as its source does, and runs the step in bubblewrap, with no PID namespace either.
SRUN_WITH_PYXIS = """#!{python}
import os, sys
words = sys.argv[1:]
start = next(index for index, word in enumerate(words) if not word.startswith("--"))
own = dict(word.partition("=")[::2] for word in words[:start] if "container-" in word)
sandbox = []
if own:
    open("{folder}/image", "w").write(own["--container-image"])
    sandbox = ["bwrap", "--proc", "/proc", "--dev", "/dev", "--ro-bind", "{busybox}", "/bin/sh"]
    for source, target, *flags in (each.split(":") for each in own["--container-mounts"].split(",")):
        sandbox += ["--ro-bind" if flags == ["ro"] else "--bind", source, target]
options = [word for word in words[:start] if "container-" not in word]
os.execv("{srun}", ["srun", *options, *sandbox, *words[start:]])
"""


@pytest.fixture(scope="module")
def far(slurm, tmp_path_factory):
    with slurm_server(slurm, tmp_path_factory.mktemp("far")) as server:
        yield server


@pytest.fixture(scope="module")
def over_ssh(slurm):
    """The server runs as an ordinary account, and has no way to Slurm but the login node."""
    apptainer = os.path.dirname(needs.program("apptainer"))
    executable, login = slurm.as_user(BIN / "runyard-server"), slurm.login
    with EngineServer(slurm.user_folder() / "home", executable=executable) as server:
        settings = {
            "host": f"{login.user}@{login.host}",
            "port": login.port,
            "setup": f"PATH=$PATH:{apptainer}",
        }
        server.connect("slurm", settings | {"identity_file": str(login.identity_file)})
        yield server


def test_instance_types_come_from_sinfo_and_reach_sbatch(far, slurm, tmp_path):
    made = {each["name"]: each for each in far.client.import_instances("far")}
    assert {"cpu.4", "h100.2", "gpu.h100.1", "low.cpu.1"} <= set(made) and "closed.cpu.1" not in made
    size = made["gpu.h100.1"]
    assert (size["cpus"], size["memory_bytes"], size["gpus"]) == (2, 4000 << 20, 1)
    assert size["options"] == {"partition": "gpu", "gres": "gpu:h100"}
    assert far.client.import_instances("far") == []

    cards = nvml.h100s(2)
    driver = nvml.build(tmp_path, cards)["LD_LIBRARY_PATH"]
    far.client.update_engine("far", {"setup": f"export LD_LIBRARY_PATH={driver}"})
    command = "echo $CUDA_VISIBLE_DEVICES; exec sleep 600"
    first = far.running(command, instance="gpu.h100.2", max_runtime="2h")
    second = far.running(command, accelerator={"type": "H100", "count": 1})
    shown = slurm("scontrol", "show", "job", far.handle(first))
    assert all(each in shown for each in ("Partition=gpu", "gpu:h100:2", "TimeMin=02:00:00", "Requeue=0"))
    far.wait_for_text(first, f"{cards[0].uuid},{cards[1].uuid}\n")
    far.wait_for_text(second, f"{cards[0].uuid}\n")
    wait_for(lambda: "gpu1" in str(far.client.telemetry(first)))
    far.client.update_engine("far", {"setup": None})
    far.end_all_jobs()


def test_what_slurm_refuses_fails_in_its_words(far):
    job_id = far.submit("true", instance=far.instance("nowhere", partition="nowhere"), replicas=2)
    state, reason, message = far.end(job_id)
    assert (state, reason) == ("failed", "setup") and "Invalid partition name" in message


def test_a_python_without_runyard_is_named_by_the_test_and_by_the_job(far):
    far.client.update_engine("far", {"python": "/usr/bin/python3"})
    try:
        checks = {check["name"]: check for check in far.client.test_engine("far")["checks"]}
        assert checks["Python"]["outcome"] == "failed"
        state, reason, message = far.end(far.submit("true"))
        assert (state, reason) == ("failed", "setup") and "No module named 'training'" in message
    finally:
        far.client.update_engine("far", {"python": None})


def test_a_preempted_job_runs_again_only_if_it_may(far, slurm, tmp_path):
    low = far.instance("low", cpus=2, partition="low")
    command = "[ $RUNYARD_ATTEMPT = 2 ] || exec sleep 600"
    once, again = (far.running(command, instance=low, preempt=each) for each in ("runonce", "resumable"))
    slurm("sbatch", "--partition=high", "--cpus-per-task=4", "--wrap=true", cwd=tmp_path)
    assert far.end(once) == ("failed", "preempted", "Slurm preempted the job for one of a higher priority.")
    job = far.wait(again)
    assert job["state"] == "succeeded" and ("queued", "preempted") in [
        (event["state"], event["reason"]) for event in job["history"]
    ]


def test_slurms_own_time_limit(far, slurm):
    job_id = far.running(max_runtime="1h")
    slurm("scontrol", "update", f"JobId={far.handle(job_id)}", "EndTime=now+1")
    assert far.end(job_id) == ("failed", "time_limit", "Slurm ended the job at its time limit.")


def test_a_failed_node_loses_the_job_and_a_retry_follows(far, slurm):
    job_id = far.running("printf half; [ $RUNYARD_ATTEMPT = 2 ] || exec sleep 600", retries=1)
    node = far.client.job(job_id)["replicas"][0]["node"]
    wait_for(
        lambda: "half" in far.text(job_id) or list(far.home.glob(f"jobs/{job_id}/*/replica-0/screen.json"))
    )
    slurm.fail_node(node)
    try:
        job = far.wait(job_id)
    finally:
        slurm.revive_node(node)
    assert job["state"] == "succeeded"
    assert any(event["reason"] == "lost" and "Slurm lost one" in event["message"] for event in job["history"])
    assert "".join(far.client.logs(job_id, attempt=1)) == "half\n"


def test_a_job_that_ends_while_the_server_is_down_keeps_its_outcome(far, slurm):
    done, cancelled = far.running("until [ -e end ]; do sleep 0.1; done; echo last"), far.running()
    handle = far.handle(cancelled)
    far.stop(signal.SIGKILL)
    (far.results(done) / "end").touch()
    slurm("scancel", handle)
    wait_for(lambda: not slurm.jobs())
    far.start()
    assert far.printed(far.wait(done)) == "last\n"
    assert far.end(cancelled) == ("killed", "admin", "The job was cancelled in Slurm.")


def test_a_script_that_is_submitted_twice_runs_once(far, slurm):
    job_id = far.running("echo ran >> runs; until [ -e end ]; do sleep 0.1; done")
    copy = slurm("sbatch", "--parsable", input=far.client.submissions(job_id)[0]["text"]).strip()
    wait_for(lambda: slurm.state(copy) == "FAILED")
    (far.results(job_id) / "end").touch()
    assert far.end(job_id)[0] == "succeeded"
    assert (far.results(job_id) / "runs").read_text() == "ran\n"


def test_over_ssh_with_no_root(over_ssh, slurm):
    answer = over_ssh.client.test_engine("far")
    assert {check["outcome"] for check in answer["checks"]} == {"ok"}, answer
    app = App(over_ssh, cluster="far").wait()
    with visitor(app.url, over_ssh.token) as http:
        assert len(http.get("/blocks/20").content) == 20 << 20
    assert over_ssh.client.exec(app.id, "id -un").stdout.decode() == f"{slurm.login.user}\n"
    over_ssh.client.kill(app.id)
    assert over_ssh.end(app.id)[:2] == ("killed", "user")

    over_ssh.client.update_engine("far", {"port": 1})
    (failed,) = over_ssh.client.test_engine("far")["checks"]
    over_ssh.client.update_engine("far", {"port": slurm.login.port})
    assert "SSH to" in failed["detail"] and "refused" in failed["detail"]


def test_images_through_apptainer(over_ssh, slurm, tmp_path):
    with Registry(tmp_path, private=True) as registry, ExitStack() as stack:
        stack.enter_context(slurm.forwarding(int(registry.address.partition(":")[2])))
        files = {"app/index.html": "served\n"}
        contents = Contents(
            files, cmd=["sh", "-c", "echo $GREETING in $PWD"], env={"GREETING": "hi"}, workdir="/app"
        )
        image = registry.push("team/app:1", contents)
        assert "refused access" in over_ssh.end(over_ssh.submit(image=image))[2]
        over_ssh.client.create_connection("r", "registry", registry.address, username=USER, password=PASSWORD)
        job = over_ssh.run(image=image)
        assert over_ssh.printed(job).endswith("hi in /app\n")
        assert job["resolved"]["image"]["digest"] == contents.digest
        assert "has no image" in over_ssh.end(over_ssh.submit("true", image=f"{image}0"))[2]

    command = f"[ -e {over_ssh.home}/format ] || echo hidden > out/note; exec httpd -f -p 127.0.0.1:PORT"
    app = App(over_ssh, command=command, cluster="far", image=image, outputs=["/app/out"]).wait()
    with visitor(app.url, over_ssh.token) as http:
        assert http.get("/index.html").text == "served\n"
    over_ssh.client.kill(app.id)
    assert "cannot be reached, so the job runs" in str(over_ssh.wait(app.id)["history"])
    assert (over_ssh.results(app.id) / "out/note").read_text() == "hidden\n"


def test_images_through_a_stand_in_for_pyxis(far, slurm, tmp_path):
    paths = {"python": BIN / "python", "srun": shutil.which("srun"), "busybox": needs.program("busybox")}
    (tmp_path / "srun").write_text(SRUN_WITH_PYXIS.format(folder=tmp_path, **paths))
    (tmp_path / "srun").chmod(0o755)
    far.client.update_engine("far", {"images": "pyxis", "setup": f"PATH={tmp_path}:$PATH"})
    try:
        with (
            Registry(tmp_path / "registry") as registry,
            slurm.forwarding(int(registry.address.partition(":")[2])),
        ):
            image = registry.push("app:1", Contents())
            assert far.printed(far.run('echo "$A in $PWD"', image=image, env={"A": "b"})).endswith(
                "b in /results\n"
            )
            stopped = far.running(
                "trap 'echo bye; exit' TERM; echo ready; while :; do sleep 0.1; done", image=image
            )
            far.wait_for_text(stopped, "ready")
            far.client.kill(stopped)
            assert far.end(stopped)[0] == "killed" and "bye" in far.text(stopped)
    finally:
        far.client.update_engine("far", {"images": None, "setup": None})
    assert (tmp_path / "image").read_text() == f"{registry.address}#app:1"


def test_a_job_that_an_admin_renames_is_still_followed(far, slurm):
    job_id = far.running()
    slurm("scontrol", "update", f"JobId={far.handle(job_id)}", "JobName=other")
    polls = slurm.calls()
    wait_for(lambda: slurm.calls() > polls + 2)
    slurm("scancel", far.handle(job_id))
    assert far.end(job_id) == ("killed", "admin", "The job was cancelled in Slurm.")


def test_a_suspended_job_can_be_killed(far, slurm):
    job_id = far.running()
    slurm("scontrol", "suspend", far.handle(job_id))
    far.client.kill(job_id)
    assert far.end(job_id)[:2] == ("killed", "user")


def test_the_connection_test_warns_of_set_up_lines_that_fail(far):
    far.client.update_engine("far", {"setup": "modulo load cuda"})
    try:
        checks = {check["name"]: check for check in far.client.test_engine("far")["checks"]}
        assert checks["Set-up"]["outcome"] == "warning" and "modulo" in checks["Set-up"]["detail"]
    finally:
        far.client.update_engine("far", {"setup": None})


def test_a_scratch_folder_that_is_missing_fails_a_resumable_job_once(far):
    far.client.update_engine("far", {"scratch": "/no/such/folder"})
    job = far.run("true", preempt="resumable")
    far.client.update_engine("far", {"scratch": None})
    assert (job["reason"], job["attempts"]) == ("setup", 1) and "/no/such/folder" in job["diagnosis"][
        "summary"
    ]


def test_over_a_submit_limit_jobs_wait_and_slurm_is_not_flooded(far, tmp_path):
    """The limit needs slurmdbd, so an sbatch of the test's refuses in its place."""
    for name in ("squeue", "scancel", "srun"):
        (tmp_path / name).symlink_to(shutil.which(name))
    refusal = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
    script = f"#!/bin/sh\necho >> {tmp_path}/calls; {refusal}\n"
    (tmp_path / "sbatch").write_text(script)
    (tmp_path / "sbatch").chmod(0o755)
    far.client.update_engine("far", {"slurm_bin": str(tmp_path), "poll_seconds": 2})
    ids = [far.submit("true") for _ in range(10)]
    for job_id in ids:
        far.waiting(job_id, "QOSMaxSubmitJobPerUserLimit")
    assert len((tmp_path / "calls").read_text()) < len(ids) and not list(
        far.home.glob("jobs/*/*/*/*/sealed-*")
    )
    far.client.update_engine("far", {"slurm_bin": None, "poll_seconds": 0.5})
    assert {far.end(job_id)[0] for job_id in ids} == {"succeeded"}


def test_the_manuals_commands(over_ssh, slurm):
    login = slurm.login
    places = {
        r"runyard@login\.example\.org": f"{login.user}@{login.host} --set port={login.port}",
        r"python=\S+": f"python={BIN}/python --set identity_file={login.identity_file}",
        "--cpus 96 --memory 1TiB --gpus 8": "--cpus 1 --memory 2GiB",
    }
    type_at(over_ssh.client, elsewhere.lines(elsewhere.ON_SLURM, places))
    job_id = next(iter(over_ssh.client.jobs()))["id"]
    job = over_ssh.until(job_id, lambda job: job["state"] == "running" or job["ended_at"])
    assert (job["cluster"], job["state"]) == ("hpc", "running"), job["history"]
    held = slurm("squeue", "--noheader", f"--jobs={over_ssh.handle(job_id)}", "--format=%P %D")
    assert held.split() == ["gpu", "2"]
    over_ssh.end_all_jobs()
