"""Clusters of Slurm and Kubernetes as admins set them up. Nothing here reaches an engine."""

import time

import pytest

from jobs.compute import engines, instances
from jobs.compute.models import Cluster
from jobs.executors import mirror
from jobs.runs import attempts
from jobs.runs.actions import kill
from jobs.scheduler import fleet
from jobs.scheduler.queue import schedule
from jobs.scheduler.standing import standing_of
from runyard.errors import Conflict, SpecError
from tests.support.people import signed_in
from training.supervisor.spool import ExitRecord

KUBERNETES = {"claim": "home", "image": "runyard:1"}


@pytest.fixture
def far(site):
    cluster = engines.add(site.admin, "far", "kubernetes", KUBERNETES)
    instances.create(site.admin, "h100.8", 64, 512 << 30, gpus=8, gpu_kind="h100.80g", cluster="far")
    return cluster


@pytest.mark.parametrize(
    ("executor", "given", "field"),
    [
        ("slurm", {"host": "-oProxyCommand=id"}, "host"),
        ("slurm", {"account": "a\n#SBATCH --uid=0"}, "account"),
        ("slurm", {"hots": "login"}, "hots"),
        ("slurm", {"identity_file": "key"}, "identity_file"),
        ("kubernetes", KUBERNETES | {"namespace": "../nodes"}, "namespace"),
        ("kubernetes", KUBERNETES | {"other_claims": "just words"}, "other_claims"),
        ("kubernetes", KUBERNETES | {"claim": " "}, "claim"),
    ],
)
def test_a_bad_setting_is_named(site, executor, given, field):
    with pytest.raises(SpecError) as refusal:
        engines.add(site.admin, "far", executor, given)
    assert list(refusal.value.errors) == [f"settings.{field}"]


def test_options_may_be_typed_as_text_and_emptied(site, far):
    instance = far.instance_types.get()
    typed = {
        "node_selector": "gpu: true\nversion: 1.10",
        "tolerations": "[{key: a, tolerationSeconds: 5}]",
        "queue": "q",
    }
    instances.update(site.admin, instance, options=typed)
    instances.update(site.admin, instance, options={"queue": ""})
    assert instance.options == {
        "node_selector": {"gpu": "true", "version": "1.10"},
        "tolerations": [{"key": "a", "tolerationSeconds": 5}],
    }
    with pytest.raises(SpecError, match="is neither"):
        instances.create(site.admin, "odd", 1, options={"partition": "a"})


def test_only_the_quota_holds_jobs_back(site, far):
    site.team.gpu_quota = 40
    site.team.save()
    jobs = [site.submit(cluster="far", replicas=2, ports=[8888]) for _ in range(3)]
    schedule()
    for job in jobs:
        job.refresh_from_db()
    assert [job.state for job in jobs] == ["starting", "starting", "queued"]
    assert standing_of(jobs[2]).summary == "Waiting for the quota of default: 40 GPUs at once."
    with pytest.raises(SpecError, match="while jobs are on far"):
        engines.configure(site.admin, far, {"namespace": "elsewhere"})


def test_a_drained_cluster_keeps_its_queue(site, far):
    engines.set_drained(site.admin, far, True)
    job = site.submit(cluster="far")
    schedule()
    assert standing_of(job).summary == "far is drained."
    kill(site.owner, job)
    with pytest.raises(Conflict, match="on record for 1 job"):
        engines.delete(site.admin, far)


def test_an_engine_is_no_node_and_shows_users_no_settings(site, far):
    with pytest.raises(SpecError, match="those of Kubernetes"):
        fleet.add(site.admin, "box-2", "far")
    assert [node["name"] for node in signed_in(site.admin).get("/api/v1/admin/nodes/").json()["results"]] == [
        "box"
    ]
    answer = signed_in(site.viewer).get("/api/v1/clusters/")
    assert answer.json()["results"][1]["engine"]["state"] == "online" and b"runyard:1" not in answer.content
    engines.delete(site.admin, far)
    assert [cluster.name for cluster in Cluster.objects.all()] == ["local"]


def test_a_kubeconfig_that_cannot_be_read_fails_the_test(site, tmp_path):
    (tmp_path / "config").write_text("[not: a kubeconfig")
    for name in ("config", "absent"):
        (check,) = engines.test_settings(
            site.admin, "kubernetes", KUBERNETES | {"kubeconfig": f"{tmp_path}/{name}"}
        )
        assert check.outcome == "failed" and check.detail.startswith(f"{tmp_path}/{name} cannot be used")


def test_a_resumable_job_that_the_engine_keeps_losing_at_once_does_not_return_for_ever(site, far):
    job = site.submit(cluster="far", preempt="resumable")
    while job.state == "queued":
        schedule()
        mirror.end(job.replica().spool, lost := ExitRecord("lost", None, time.time(), "Refused."), fence=True)
        attempts.finish(job.replica(), lost)
        job.refresh_from_db()
        assert job.attempts.count() <= attempts.MAX_BRIEF_ATTEMPTS
    assert (job.state, job.reason, job.attempts.count()) == ("failed", "lost", attempts.MAX_BRIEF_ATTEMPTS)
