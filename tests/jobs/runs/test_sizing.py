import pytest

from jobs import hints
from jobs.compute.models import InstanceType
from jobs.runs.models import Job
from jobs.scheduler import dispatch
from jobs.scheduler.queue import schedule
from runyard import SpecError
from tests.support.clusters import add_cluster
from tests.support.people import signed_in

A100 = {"type": "A100"}


@pytest.fixture
def site(site):
    add_cluster("dear", "a100.80g", 4, price_per_gpu=3)
    add_cluster("cheap", "a100.40g", 2, price_per_gpu=1.25)
    add_cluster("small", "a10.22g", 1, price_per_gpu=0.5)
    return site


def where(job):
    return job.cluster.name, job.instance.name


def test_the_choice_is_recorded_beside_the_spec_with_what_was_passed_over(site):
    job = site.submit(accelerator={"type": "A100", "count": 2})
    job.refresh_from_db()
    assert where(job) == ("cheap", "a100.40g.2")
    assert not job.spec.keys() & {"instance", "cluster"}
    dearer = {"cluster": "dear", "free": True, "reason": "It costs more."}
    assert job.resolved["accelerator"] == {
        "instance": "a100.40g.2",
        "cluster": "cheap",
        "gpus": 2,
        "hourly_price": 2.5,
        "currency": "USD",
        "free": True,
        "reason": "The cheapest free instance that fits.",
        "passed_over": [
            {"instance": "a100.80g.2", "gpus": 2, "hourly_price": 6, **dearer},
            {"instance": "a100.80g.4", "gpus": 4, "hourly_price": 12, **dearer},
        ],
    }
    page = signed_in(site.viewer).get(f"/jobs/{job.pk}/").text
    assert "The cheapest free instance that fits." in page
    assert "<code>a100.80g.4</code> on dear, 12.00 USD an hour" in page


@pytest.mark.parametrize("scheduler_keeps_up", [True, False])
def test_a_sweep_fills_the_cheap_cluster_then_the_dear_one_then_queues(site, scheduler_keeps_up):
    jobs = []
    for _ in range(7):
        jobs.append(site.submit(accelerator=A100))
        if scheduler_keeps_up:
            schedule()
    assert [job.cluster.name for job in jobs] == ["cheap"] * 2 + ["dear"] * 4 + ["cheap"]
    assert jobs[-1].resolved["accelerator"]["reason"].startswith("No instance that fits was free")
    schedule()
    assert list(Job.objects.filter(state="queued")) == jobs[-1:]


def test_an_idle_gpu_behind_a_waiting_job_is_not_free(site):
    for instance in ("a100.40g.1", "a100.40g.2"):
        site.submit(cluster="cheap", instance=instance)
    schedule()
    assert where(site.submit(accelerator=A100)) == ("dear", "a100.80g.1")


def test_a_job_that_slips_in_during_a_submission_is_counted(site):
    def slip_in(**_):
        hints.submitting.disconnect(slip_in)
        site.submit(cluster="cheap", instance="a100.40g.2")

    InstanceType.objects.filter(cluster__name="dear").update(hourly_price=None)
    hints.submitting.connect(slip_in)
    job = site.submit(accelerator=A100)
    assert (job.cluster.name, job.resolved["accelerator"]["cluster"]) == ("dear", "dear")
    assert "price" not in job.resolved


def test_a_named_cluster_and_withdrawn_instances_narrow_the_choice(site):
    assert where(site.submit(accelerator=A100, cluster="dear")) == ("dear", "a100.80g.1")
    InstanceType.objects.filter(name="a100.40g.1").update(offered=False)
    assert where(site.submit(accelerator=A100)) == ("cheap", "a100.40g.2")


def test_on_a_larger_instance_a_job_has_the_gpus_and_processes_that_it_asked_for(site):
    job = site.submit(accelerator={"type": "a100", "count": 3}, script="/a.py")
    schedule()
    launch = dispatch.describe(job.replica())
    assert (job.instance.gpus, len(job.replica().gpus), len(launch.gpus), launch.processes) == (4, 4, 3, 3)
    assert job.resolved["accelerator"]["reason"].endswith("holds all 4 GPUs and sees the 3 it asked for.")
    with pytest.raises(SpecError, match="GPU for each process, and the job asks for 3 GPUs"):
        site.submit(accelerator={"type": "a100", "count": 3}, recipe="causal-lm", processes=4)


def test_an_instance_too_small_for_the_processes_is_passed_over(site):
    job = site.submit(accelerator={"type": "A100-80GB"}, script="/a.py", processes=40)
    assert where(job) == ("dear", "a100.80g.2")
    assert "at most 32" in job.resolved["accelerator"]["passed_over"][-1]["reason"]


def test_a_cluster_that_would_refuse_the_jobs_ports_is_passed_over(site):
    add_cluster("closed", "a100.80g", 1, price_per_gpu=9, networking={"own_network": True})
    job = site.submit(accelerator=A100, ports=[8888])
    assert job.cluster.name == "closed"
    assert "no network of its own on cheap" in job.resolved["accelerator"]["passed_over"][0]["reason"]
    with pytest.raises(SpecError, match="ports: The job can get no network of its own on small"):
        site.submit(accelerator={"type": "A10"}, ports=[8888])


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ({"accelerator": {"type": "H100"}}, 'type: No instance has a GPU of the type "H100".'),
        ({"accelerator": A100 | {"count": 5}}, 'count: No instance has 5 GPUs of the type "A100".'),
        (
            {"accelerator": A100, "cluster": "small"},
            'type: No instance of small has a GPU of the type "A100".',
        ),
    ],
)
def test_no_match_is_refused_with_what_exists(site, spec, fault):
    answer = signed_in(site.owner).post("/api/v1/jobs/", {"name": "a", "command": "ls", **spec})
    offered = "a100.80g (up to 4 in dear), a100.40g (up to 2 in cheap), a10.22g (up to 1 in small)"
    assert answer.status_code == 400
    assert answer.json() == {"accelerator": [f"accelerator.{fault} On offer: {offered}."]}


def test_a_server_without_gpus_says_so(site):
    InstanceType.objects.filter(gpus__gt=0).delete()
    with pytest.raises(SpecError, match="No GPUs are on offer"):
        site.submit(accelerator=A100)
