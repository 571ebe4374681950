import time

from jobs import hints
from jobs.runs import attempts
from jobs.runs.models import Attempt, Job
from jobs.scheduler.queue import schedule
from jobs.scheduler.standing import waiting_for
from training.supervisor.spool import ExitRecord


def states_after_a_pass():
    schedule()
    return list(Job.objects.order_by("id").values_list("state", flat=True))


def end(job):
    attempts.finish(job.replica(), ExitRecord("exit", 0, time.time()))


def test_a_small_job_does_not_overtake_a_large_one(site):
    first, large, small = (site.submit(instance=size) for size in ("cpu.2", "cpu.4", "cpu.1"))
    assert states_after_a_pass() == ["starting", "queued", "queued"]
    assert waiting_for(large) == "Next in the queue, waiting for free CPUs."
    assert waiting_for(small) == "Behind 1 job in the queue."
    end(first)
    assert states_after_a_pass() == ["succeeded", "starting", "queued"]


def test_repeated_passes_place_each_job_once_with_its_own_rendezvous_port(site):
    for _ in range(5):
        site.submit()
    assert states_after_a_pass() == states_after_a_pass() == ["starting"] * 4 + ["queued"]
    assert len({attempt.master_port for attempt in Attempt.objects.all()}) == 4
    assert sum(message[0] == hints.LAUNCH for message in site.sent) == 4


def test_a_job_that_waits_for_a_port_holds_back_only_those_that_want_its_ports(site):
    first, second, _, _ = (site.submit(ports=ports) for ports in ([8888], [6006, 8888], [6006], []))
    assert states_after_a_pass() == ["starting", "queued", "queued", "starting"]
    assert waiting_for(second) == "Waiting for port 8888, which another job holds."
    end(first)
    assert states_after_a_pass() == ["succeeded", "starting", "queued", "starting"]


def test_a_job_whose_hardware_has_gone_waits_without_blocking_others(site):
    large, _ = site.submit(instance="cpu.4"), site.submit()
    site.set_hardware(cpus=2)
    assert states_after_a_pass() == ["queued", "starting"]
    assert "No node fits cpu.4" in waiting_for(large)
