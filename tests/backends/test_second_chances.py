"""Preemption, retries, and the limits that count over them."""

import json
import os

import pytest
from safetensors.numpy import load_file

from tests.support.server import Server
from tests.support.waiting import wait_for

SAVES_ON_THE_SIGNAL = """
echo "attempt $RUNYARD_ATTEMPT from [$RUNYARD_RESUME_FROM]"
[ $RUNYARD_ATTEMPT = 1 ] || exit 0
trap 'mkdir checkpoint-100 checkpoint-200; echo {} > checkpoint-100/trainer_state.json; exit 0' TERM
echo ready; sleep 600 & wait
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    env = {"RUNYARD_RETRY_SECONDS": "1", "RUNYARD_LIMITS": "on", "RUNYARD_GRACE_SECONDS": "20"}
    with Server(tmp_path_factory.mktemp("chances") / "home", "--cpus", "2", env=env) as server:
        yield server


def moves(job):
    return [(event["state"], event["reason"]) for event in job["history"] if event["state"]]


def test_a_paused_job_resumes_from_its_whole_checkpoint_and_says_why_not_from_the_later(server):
    job_id = server.submit(SAVES_ON_THE_SIGNAL, preempt="resumable")
    server.wait_for_text(job_id, "ready")
    following = server.client.logs(job_id, follow=True)
    followed = next(following)
    with server.socket(f"/ws/jobs/{job_id}/") as socket:
        assert server.cli("job", "preempt", job_id).returncode == 0
        wait_for(lambda: server.state(job_id) == "paused")
        assert server.client.clusters()[0]["nodes"][0]["cpus_used"] == 0
        assert server.cli("job", "resume", job_id).returncode == 0
        pages = [message for message in map(json.loads, socket) if message["type"] == "logs"]
    job = server.wait(job_id)
    whole = "attempt 1 from []\nready\nattempt 2 from [/results/checkpoint-100]\n"
    assert (
        followed + "".join(following)
        == "".join(line["text"] for page in pages for line in page["settled"])
        == whole
    )
    assert (job["state"], moves(job)[3:6]) == (
        "succeeded",
        [("stopping", "preempted"), ("paused", "preempted"), ("queued", None)],
    )
    assert [event["message"] for event in job["history"] if not event["state"]] == [
        "Attempt 2 resumes from checkpoint-100. "
        "Passed over, because the writing was not finished: checkpoint-200."
    ]


def test_a_higher_priority_preempts_and_a_restartable_job_then_starts_afresh(server):
    low = server.submit(SAVES_ON_THE_SIGNAL, instance="cpu.2", priority="low", preempt="restartable")
    server.wait_for_text(low, "ready")
    high = server.run("true", priority="high")
    low = server.wait(low)
    assert ("queued", "preempted") in moves(low) and low["replicas"][0]["started_at"] > high["ended_at"]
    assert server.text(low["id"]) == "attempt 2 from []\n"


def test_the_time_limit_counts_over_attempts_and_warns_before_it_kills(server):
    command = (
        "trap 'echo warned; exit 0' TERM; [ $RUNYARD_ATTEMPT = 1 ] && sleep 2 && exit 5; sleep 600 & wait"
    )
    job = server.run(command, retries=3, max_runtime=4)
    assert (job["state"], job["reason"], job["attempts"], server.text(job["id"])) == (
        "failed",
        "time_limit",
        2,
        "warned\n",
    )
    launch = json.loads((server.home / f"jobs/{job['id']}/attempt-2/replica-0/launch.json").read_text())
    assert launch["used_runtime"] >= 2 and job["used_runtime"] >= 4


def test_jobs_are_held_to_cpus_of_their_own(server):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is only one CPU")
    escape = """python -c "
import os, time
own = os.sched_getaffinity(0)
os.sched_setaffinity(0, range(os.cpu_count()))
while os.sched_getaffinity(0) != own: time.sleep(0.05)
print(*own)"
"""
    job = server.run(escape, replicas=2)
    first, second = ("".join(server.client.logs(job["id"], replica=index)).split() for index in (0, 1))
    assert len(first) == len(second) == 1 and first != second


def test_a_job_over_its_memory_is_ended_but_a_mapped_file_does_not_count(server):
    server.client.create_instance("small", cpus=1, memory="100MiB")
    maps = "import mmap, time; f = open('big', 'wb+'); f.write(b'x' * (1 << 20)); f.truncate(200 << 20)"
    maps += "; m = mmap.mmap(f.fileno(), 0); sum(m[::4096]); time.sleep(2.5)"
    jobs = [
        server.submit(f'python -c "{code}"', instance="small")
        for code in (maps, "import time; held = b'x' * (200 << 20); time.sleep(600)")
    ]
    server.client.update_instance("small", offered=False)  # or it would be the default from now on
    mapped, greedy = map(server.wait, jobs)
    assert (mapped["state"], greedy["state"], greedy["reason"]) == ("succeeded", "failed", "out_of_memory")
    assert "its instance has 0.0977 GiB" in greedy["diagnosis"]["summary"]


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("replicas", [pytest.param(1, marks=pytest.mark.long), 2])
def test_a_preempted_recipe_ends_with_the_weights_of_an_unbroken_run(server, replicas):
    spec = {"recipe": "causal-lm", "replicas": replicas, "preempt": "resumable"}
    spec["params"] = {"max_steps": 80, "batch_size": 8, "max_length": 64, "eval_every": 0}
    broken = server.submit(**spec)
    wait_for(lambda: "train/loss" in server.client.metric_names(broken), 300)
    server.client.preempt(broken)
    wait_for(lambda: server.state(broken) == "paused")
    (saved,) = server.client.checkpoints(broken)
    assert 0 < saved["step"] < 80
    server.client.resume(broken)
    jobs = [broken, server.submit(**spec)]
    assert [server.wait(job)["state"] for job in jobs] == ["succeeded"] * 2
    assert f"at step {saved['step']}." in server.text(broken)
    ours, theirs = (load_file(server.results(job) / "checkpoint-80/model.safetensors") for job in jobs)
    assert ours.keys() == theirs.keys() and all((ours[name] == theirs[name]).all() for name in ours)
    ours, theirs = (server.client.metric(job, "train/loss") for job in jobs)
    assert (ours["steps"], ours["values"]) == (theirs["steps"], theirs["values"])


def test_a_quota_that_is_left_out_stays(server):
    said = [
        server.cli("admin", "quota", "default", *flags).stdout
        for flags in (["--gpus", "1"], [], ["--gpus", "none"])
    ]
    assert said == [
        f"default may hold {gpus} and any number of CPUs.\n"
        for gpus in ("1 GPU", "1 GPU", "any number of GPUs")
    ]
