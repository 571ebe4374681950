"""The engines' answers that the test beds cannot be made to give."""

import pytest

from jobs.executors.engines.gang import Gang
from jobs.executors.engines.kubernetes import sights
from jobs.executors.engines.kubernetes.manifests import GANG_LABEL, INDEX
from jobs.executors.engines.kubernetes.watching import Watcher
from jobs.executors.engines.slurm import partitions, queue
from training.supervisor.hosted.slurm import oom_counters


def slurm_sight(state, output="", preempted="N/A"):
    listing = (
        f"Welcome!\n7|some|one\nelse|RUNNING|\n8|runyard-a-1-1|{state}|{preempted}|None|\n" if state else ""
    )
    return queue.sight_of(next(iter(queue.rows_in(listing)["runyard-a-1-1"]), None), output)


@pytest.mark.parametrize(
    ("state", "output", "cause"),
    [
        ("OUT_OF_MEMORY", "", "out_of_memory"),
        ("FAILED", "slurmstepd: error: Detected 1 oom_kill event in StepId=8.0.", "out_of_memory"),
        ("BOOT_FAIL", "", "lost"),
        ("DEADLINE", "", "time_limit"),
        # Once the controller has forgotten the job.
        (
            "",
            "slurmstepd: error: *** JOB 8 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***",
            "time_limit",
        ),
        (
            "",
            "slurmstepd: error: *** JOB 8 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO PREEMPTION ***",
            "preempted",
        ),
        ("", "slurmstepd: error: *** JOB 8 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***", "cancelled"),
        ("", "", None),
    ],
)
def test_slurms_endings(state, output, cause):
    sight = slurm_sight(state, output)
    assert (sight.gone, sight.ending and sight.ending.cause) == (True, cause)


def test_a_job_in_its_grace_time_is_preempted_but_not_gone():
    sight = slurm_sight("RUNNING", preempted="2026-01-01T00:00:00")
    assert (sight.gone, sight.ending.cause) == (False, "preempted")
    assert not slurm_sight("COMPLETING").gone


def test_gres_as_sites_write_it():
    listing = "a*|up|64|512000|gpu:a100_80gb:4(S:0,1),gpu:v100:2(S:1),shard:8\nb|up|8|1000|gpu:8\n"
    listing += "c|up|4|500|(null)\nd|down|4|500|(null)\n"
    found = [(each.group, each.gpus, each.gpu_options.get("gres")) for each in partitions.machines(listing)]
    assert found == [("", 4, "gpu:a100_80gb"), ("", 2, "gpu:v100"), ("b", 8, None), ("c", 0, None)]


def test_only_the_jobs_own_cgroup_is_evidence_of_memory():
    own = "/system.slice/slurmstepd.scope/job_8/step_0/user/task_0"
    assert oom_counters(f"0::{own}\n", "8") == (f"/sys/fs/cgroup{own}/memory.events",)
    assert oom_counters("4:memory:/slurm/uid_1/job_8/step_0\n", "8") == (
        "/sys/fs/cgroup/memory/slurm/uid_1/job_8/step_0/memory.oom_control",
    )
    assert oom_counters("0::/system.slice/slurmd.service\n4:memory:/slurm/job_81\n", "8") == ()


def disrupted(reason):
    return {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (
            {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."},
            "preempted",
        ),
        ({"phase": "Failed", **disrupted("PreemptionByScheduler")}, "preempted"),
        ({"phase": "Running", **disrupted("DeletionByTaintManager")}, "lost"),
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, "lost"),
        (
            {
                "phase": "Failed",
                "containerStatuses": [
                    {"name": "job", "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}
                ],
            },
            "out_of_memory",
        ),
    ],
)
def test_a_pods_endings(status, cause):
    pod = {
        "metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"},
        "spec": {"nodeName": "a"},
        "status": status,
    }
    sight = sights.of_pod(pod)
    assert (sight.gone, sight.ending.cause) == (True, cause)


class Cluster:
    """Stands in for the API server."""

    def __init__(self):
        self.pods, self.jobs = [], []

    def path(self, resource):
        return resource

    def ask(self, method, path, body, **query):
        return {"items": getattr(self, path)}


def test_a_pod_that_is_refused_between_two_looks_is_not_taken_for_deleted(tmp_path):
    cluster, gang = Cluster(), Gang(tmp_path, "runyard-a-1-1", 1)
    watcher = Watcher(cluster, "a")
    assert watcher.look([gang]) == {}
    failure = {"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}
    cluster.jobs = [
        {"metadata": {"name": gang.name, "labels": {}}, "spec": {}, "status": {"conditions": [failure]}}
    ]
    metadata = {"creationTimestamp": "", "labels": {GANG_LABEL: gang.name}, "annotations": {INDEX: "0"}}
    cluster.pods = [{"metadata": metadata, "spec": {}, "status": {"phase": "Failed", "reason": "OutOfcpu"}}]
    (sight,) = (watcher.look([gang]) or watcher.look([gang]))[gang.name]
    assert sight.ending.cause == "lost"


def test_a_sidecar_neither_names_the_image_nor_keeps_the_job_alive():
    sidecar = {"name": "proxy", "imageID": "proxy@sha256:1", "state": {"running": {}}}
    own = {"name": "job", "imageID": "app@sha256:2", "state": {"terminated": {"exitCode": 0}}}
    sight = sights.of_pod(
        {"metadata": {}, "spec": {}, "status": {"phase": "Running", "containerStatuses": [sidecar, own]}}
    )
    assert (sight.gone, sight.image_digest) == (True, "sha256:2")
