from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from jobs.accounts.models import AuditEntry
from jobs.compute.models import InstanceType
from jobs.runs import actions, attempts
from jobs.scheduler.queue import schedule
from tests.support.people import signed_in
from training.supervisor.spool import ExitRecord


def set_price(site, price):
    route = f"/api/v1/instances/{InstanceType.objects.get(name='cpu.1').pk}/price/"
    return signed_in(site.admin).patch(route, {"hourly_price": price})


def cost_of(site, job):
    return signed_in(site.viewer).get(f"/api/v1/jobs/{job.pk}/").json()["cost"]


def test_a_price_is_set_shown_and_cleared_and_each_change_is_audited(site, settings):
    settings.RUNYARD_CURRENCY = "EUR"
    member = signed_in(site.owner)
    for given, kept in [(2.5, 2.5), (" 2.500000 ", 2.5), (0, 0), ("", None), (".0125", 0.0125)]:
        answer = set_price(site, given).json()
        assert (answer["hourly_price"], answer["currency"]) == (kept, "EUR")
    for page in ("/", "/jobs/new/"):
        assert all(text in member.get(page).text for text in ("EUR/hour", "0.0125"))
    assert 'value="0.0125"' in signed_in(site.admin).get("/console/clusters/").text
    set_price(site, None)
    assert "EUR/hour" not in member.get("/").text
    assert [entry.detail for entry in AuditEntry.objects.filter(action="instance.price").order_by("id")] == [
        "2.50 EUR an hour in local, was no price",
        "0.00 EUR an hour in local, was 2.50 EUR an hour",
        "no price in local, was 0.00 EUR an hour",
        "0.0125 EUR an hour in local, was no price",
        "no price in local, was 0.0125 EUR an hour",
    ]


def test_a_bad_price_is_refused_and_the_old_one_stays(site):
    set_price(site, 2)
    for bad in [-1, "NaN", "inf", "1e400", "1,500", "$2", ".", "0.00001", 10**8, True, [2], "٢", "1_0"]:
        answer = set_price(site, bad)
        assert (answer.status_code, list(answer.json())) == (400, ["hourly_price"]), bad
    site.set_hardware(cpus=8)
    assert InstanceType.objects.get(name="cpu.1").hourly_price == Decimal(2)


def test_a_job_costs_the_time_it_held_its_instance_at_the_price_of_its_submission(site, settings):
    unpriced = site.submit()
    set_price(site, 2.5)
    job, never_started = site.submit(), site.submit()
    actions.kill(site.owner, never_started)
    set_price(site, 100)
    settings.RUNYARD_CURRENCY = "EUR"
    assert cost_of(site, job) == {"amount": 0, "currency": "USD", "hourly_price": 2.5, "hours": 0}

    schedule()
    placed_at = timezone.now() - timedelta(hours=400)
    job.attempts.update(created_at=placed_at)
    assert cost_of(site, job)["amount"] == pytest.approx(1000, rel=0.001)
    assert "USD so far" in signed_in(site.owner).get(f"/jobs/{job.pk}/").text

    attempts.finish(job.replica(), ExitRecord("exit", 0, placed_at.timestamp() + 5400))
    assert cost_of(site, job)["amount"] == 3.75
    assert "<span>3.75</span> USD <span" in signed_in(site.owner).get(f"/jobs/{job.pk}/").text
    assert (cost_of(site, unpriced), cost_of(site, never_started)["amount"]) == (None, 0)
