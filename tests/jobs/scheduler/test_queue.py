import time
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import hints
from jobs.compute.placement import place
from jobs.runs import attempts
from jobs.runs.models import Attempt, Job
from jobs.scheduler import queue
from jobs.scheduler.queue import schedule
from jobs.scheduler.standing import standing_of
from jobs.usage.teams import set_quotas
from runyard.errors import SpecError
from training.supervisor.spool import ExitRecord


def states_after_a_pass():
    schedule()
    return list(Job.objects.order_by("id").values_list("state", flat=True))


def end(job):
    attempts.finish(job.replica(), ExitRecord("exit", 0, time.time()))


def test_a_small_job_does_not_overtake_a_large_one(site):
    first, large, small = (site.submit(instance=size) for size in ("cpu.2", "cpu.4", "cpu.1"))
    assert states_after_a_pass() == ["starting", "queued", "queued"]
    assert standing_of(large).summary == "Next in the queue, waiting for free CPUs."
    assert standing_of(small).summary == "Behind 1 job in the queue."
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
    assert standing_of(second).summary == "Waiting for port 8888, which another job holds."
    end(first)
    assert states_after_a_pass() == ["succeeded", "starting", "queued", "starting"]


def test_a_job_whose_hardware_has_gone_waits_without_blocking_others(site):
    large, _ = site.submit(instance="cpu.4"), site.submit()
    site.set_hardware(cpus=2)
    assert states_after_a_pass() == ["queued", "starting"]
    assert "No node fits cpu.4" in standing_of(large).summary


def test_a_large_job_starts_in_a_stream_of_small_ones_from_another_team(site):
    running = [site.submit(site.outsider) for _ in range(4)]
    schedule()
    large = site.submit(instance="cpu.4")
    for job in running:
        site.submit(site.outsider)
        assert standing_of(large).place == 1
        end(job)
        schedule()
    assert Job.objects.get(state="starting") == large


def test_a_waiting_job_knows_its_place_its_start_and_a_size_that_would_start_now(site):
    site.submit(instance="cpu.2", max_runtime="1h")
    schedule()
    large, later = site.submit(instance="cpu.4", max_runtime="2h"), site.submit(instance="cpu.4")
    first, second = standing_of(large), standing_of(later)
    assert (first.place, first.waiting, first.blocker, first.smaller_instance) == (1, 2, "room", "cpu.2")
    assert (second.place, second.smaller_instance) == (2, None)
    hours = [
        round((each.estimated_start - timezone.now()) / timedelta(hours=1), 1) for each in (first, second)
    ]
    assert (hours, standing_of(site.submit(instance="cpu.4")).estimated_start) == ([1, 3], None)


def test_a_short_job_fills_the_gap_before_a_large_one(site):
    site.submit(instance="cpu.2", max_runtime="1h"), site.submit(instance="cpu.4")
    site.submit(max_runtime="2h"), site.submit(max_runtime="10m")
    assert states_after_a_pass() == ["starting", "queued", "queued", "starting"]


def test_a_quota_holds_a_team_back_and_refuses_what_could_never_start(site):
    set_quotas(site.admin, site.team, {"cpu_quota": 2})
    *_, third = (site.submit() for _ in range(3))
    site.submit(site.outsider)
    assert states_after_a_pass() == ["starting", "starting", "queued", "starting"]
    assert (
        standing_of(Job.objects.get(pk=third.pk)).summary
        == "Waiting for the quota of default: 2 CPUs at once."
    )
    with pytest.raises(SpecError, match="needs 3 CPUs, and the quota of default is 2"):
        site.submit(replicas=3)
    with pytest.raises(SpecError, match="can hold 4 replicas of cpu"):
        site.submit(site.outsider, replicas=5)


def test_a_plan_is_dropped_if_another_scheduler_has_placed_a_job_meanwhile(site, monkeypatch):
    site.submit(instance="cpu.4")

    def overtaken(*arguments):
        monkeypatch.setattr(queue, "place", place)
        site.submit(instance="cpu.4", priority="high")
        schedule()
        return place(*arguments)

    monkeypatch.setattr(queue, "place", overtaken)
    assert states_after_a_pass() == ["queued", "starting"]
