import pytest
from django.core.exceptions import PermissionDenied

from jobs.accounts.models import AuditEntry
from jobs.compute import instances
from jobs.compute.models import InstanceType
from jobs.runs.actions import kill
from jobs.scheduler import queue
from runyard.errors import Conflict, SpecError

GIB = 1 << 30


def gpus(*kinds):
    return [
        {"uuid": f"GPU-{n}", "name": kind, "kind": kind, "memory_bytes": 40 * GIB}
        for n, kind in enumerate(kinds)
    ]


def named(name):
    return InstanceType.objects.get(name=name)


def test_what_an_admin_did_survives_the_next_start(site):
    instances.create(site.admin, "cpu.8", cpus=3)
    instances.update(site.admin, named("cpu.2"), memory_bytes=GIB)
    instances.update(site.admin, named("cpu.4"), offered=False)
    instances.update(site.admin, named("cpu.1"), cpus=1)  # no change, so it still follows the hardware
    site.set_hardware(cpus=8, memory_bytes=64 * GIB)
    assert [
        (each.name, each.cpus, each.memory_bytes // GIB, each.offered) for each in InstanceType.objects.all()
    ] == [
        ("cpu.1", 1, 8, True),
        ("cpu.2", 2, 1, True),
        ("cpu.8", 3, 12, True),
        ("cpu.4", 4, 32, False),
    ]
    assert list(AuditEntry.objects.values_list("action", "subject", "detail")) == [
        ("instance.withdraw", "cpu.4", ""),
        ("instance.change", "cpu.2", "2 CPUs and 1.0 GiB of memory"),
        ("instance.create", "cpu.8", "3 CPUs and 12.0 GiB of memory"),
    ]
    instances.update(site.admin, named("cpu.2"), reset=True)
    assert (named("cpu.2").memory_bytes, named("cpu.2").generated) == (16 * GIB, True)


def test_a_job_gets_a_custom_size(site):
    site.set_hardware(gpus=gpus("a100.40g", "a100.40g"))
    assert instances.create(site.admin, "lean", cpus=1, memory_bytes=GIB, gpus=2).gpu_memory_bytes == 40 * GIB
    job = site.submit(instance="lean")
    queue.schedule()
    assert (job.replica().cpus, job.replica().memory_bytes, job.replica().gpus) == (
        1,
        GIB,
        ["GPU-0", "GPU-1"],
    )


@pytest.mark.parametrize(
    ("kinds", "size", "message"),
    [
        ((), {"cpus": 5}, "cpus: No node of local could fit this: the largest has 4 CPUs."),
        ((), {"cpus": 10**40}, "the largest has 4 CPUs"),
        ((), {"memory_bytes": 17 * GIB}, "memory_bytes: .* the largest has 16.0 GiB"),
        ((), {"memory_bytes": 16}, "Give a unit"),
        ((), {"gpus": 1}, "gpus: .* none has a GPU"),
        (("t4",), {"gpus": 2}, "the largest has 1 t4 GPU."),
        (("t4",), {"gpus": 1, "gpu_kind": "h100"}, 'No node has a GPU of the kind "h100". Choose from: t4.'),
        (("t4", "l4"), {"gpus": 1}, "Name the kind of GPU. Choose from: t4, l4."),
    ],
)
def test_a_size_that_no_node_fits_is_refused(site, kinds, size, message):
    site.set_hardware(gpus=gpus(*kinds))
    with pytest.raises(SpecError, match=message):
        instances.create(site.admin, "new", **{"cpus": 1} | size)
    with pytest.raises(SpecError, match=message):
        instances.update(site.admin, named("cpu.1"), **size)
    assert (named("cpu.1").generated, AuditEntry.objects.count()) == (True, 0)


def test_one_whose_hardware_has_gone_can_be_withdrawn_and_deleted_but_not_offered(site):
    site.set_hardware(cpus=2)
    instances.update(site.admin, named("cpu.4"), offered=False)
    with pytest.raises(SpecError, match="the largest has 2 CPUs"):
        instances.update(site.admin, named("cpu.4"), offered=True)
    instances.delete(site.admin, named("cpu.4"))
    assert [each.name for each in InstanceType.objects.all()] == ["cpu.1", "cpu.2"]


def test_a_running_job_keeps_what_it_holds_and_a_queued_one_what_it_asked_for(site):
    running, waiting = site.submit(instance="cpu.4"), site.submit(instance="cpu.4")
    queue.schedule()
    with pytest.raises(Conflict, match="with 1 job queued"):
        instances.update(site.admin, named("cpu.4"), cpus=1)
    kill(site.owner, waiting)
    instances.update(site.admin, named("cpu.4"), cpus=1, memory_bytes=GIB)
    later = site.submit(instance="cpu.4")
    queue.schedule()
    assert (running.replica().cpus, later.replica()) == (4, None)


def test_a_withdrawn_type_refuses_new_jobs_and_serves_the_queued(site):
    job = site.submit(instance="cpu.2")
    instances.update(site.admin, named("cpu.2"), offered=False)
    with pytest.raises(SpecError, match=r"Choose from: cpu\.1, cpu\.4"):
        site.submit(instance="cpu.2")
    queue.schedule()
    assert job.replica().cpus == 2


def test_only_an_unused_custom_type_is_deleted(site):
    used, unused = (instances.create(site.admin, name, cpus=1) for name in ("used", "unused"))
    kill(site.owner, site.submit(instance="used"))
    with pytest.raises(Conflict, match="on record for 1 job"):
        instances.delete(site.admin, used)
    with pytest.raises(Conflict, match="back at the next start"):
        instances.delete(site.admin, named("cpu.2"))
    with pytest.raises(PermissionDenied):
        instances.delete(site.lead, unused)
    instances.delete(site.admin, unused)
    assert [each.name for each in InstanceType.objects.filter(generated=False)] == ["used"]
