from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from jobs import hints, tasks
from jobs.accounts.models import AuditEntry
from jobs.runs.actions import kill
from jobs.runs.models import Job
from jobs.scheduler import reconcile
from jobs.usage import retention, storage
from runyard.errors import SpecError


@pytest.fixture
def ended(site):
    def ended(days_ago, user=None):
        job = site.submit(user)
        (job.results.root / "model.pt").write_bytes(b"x" * (1 << 16))
        kill(site.admin, job)
        Job.objects.filter(pk=job.pk).update(ended_at=timezone.now() - timedelta(days=days_ago))
        return Job.objects.get(pk=job.pk)

    return ended


def kept(*jobs):
    tasks.expire_results()
    tasks.purge()
    return [(job.results.root / "model.pt").exists() for job in jobs]


def test_nothing_goes_until_a_rule_is_set(site, ended):
    job = ended(9999)
    assert (kept(job), retention.expires_at(job)) == ([True], None)


def test_results_go_once_they_are_older_than_the_rule(site, ended):
    old, young, queued = ended(30.01), ended(29.99), site.submit()
    retention.set_rule(site.admin, None, 30)
    assert site.sent[-1] == (hints.EXPIRE_RESULTS,)
    assert kept(old, young) == [False, True]
    old.refresh_from_db()
    assert [retention.expires_at(job) for job in (old, young, queued)] == [
        *(None, young.ended_at + timedelta(days=30), None)
    ]
    assert old.events.last().message == "The results were deleted. The team keeps results for 30 days."
    assert list(AuditEntry.objects.values_list("action", "user__username")[:2]) == [
        ("results.delete", None),
        ("retention.set", "admin"),
    ]


@pytest.mark.parametrize(
    ("default", "override", "expected"),
    [(10, None, [True, False]), (10, 60, [True, False]), (60, 10, [False, True]), (None, 10, [False, True])],
)
def test_a_teams_own_rule_wins(site, ended, default, override, expected):
    ours, theirs = ended(20), ended(20, site.outsider)
    retention.set_rule(site.admin, site.team, override)
    retention.set_rule(site.admin, None, default)
    assert kept(ours, theirs) == expected


def test_the_preview_names_what_saving_then_deletes(site, ended):
    ours, young, theirs = ended(20), ended(5), ended(20, site.outsider)
    storage.measure_if_due()
    retention.set_rule(site.admin, site.team, None)
    preview = retention.preview(site.admin, None, 10)
    assert (preview.count, preview.size, [row.job for row in preview.oldest]) == (1, 1 << 16, [theirs])
    assert kept(ours, young, theirs) == [True, True, True]
    retention.set_rule(site.admin, None, 10)
    assert kept(ours, young, theirs) == [True, True, False]
    assert [row.job for row in retention.preview(site.admin, site.team, None, inherit=True).oldest] == [ours]
    retention.set_rule(site.admin, site.team, None, inherit=True)
    assert kept(ours, young) == [False, True]


def test_mounted_results_wait_for_a_later_pass(site, ended):
    mounted, other = ended(21), ended(20)
    reader = site.submit(inputs=[{"job": mounted.pk, "mount": "/in"}])
    preview = retention.preview(site.admin, None, 10)
    assert (preview.held, [row.held for row in preview.oldest]) == (1, [True, False])
    retention.set_rule(site.admin, None, 10)
    assert kept(mounted, other) == [True, False]
    kill(site.owner, reader)
    site.sent.clear()
    reconcile.tidy()
    assert (hints.EXPIRE_RESULTS,) in site.sent
    assert kept(mounted) == [False]


def test_taking_a_rule_back_stops_a_pass_that_is_under_way(site, ended, monkeypatch):
    first, second = ended(21), ended(20)
    delete_results = retention.delete_results

    def delete_and_repent(*arguments):
        delete_results(*arguments)
        retention.set_rule(site.admin, None, None)

    monkeypatch.setattr(retention, "delete_results", delete_and_repent)
    retention.set_rule(site.admin, None, 1)
    assert kept(first, second) == [False, True]


@pytest.mark.parametrize("action", [retention.set_rule, retention.preview])
def test_only_a_server_admin_and_only_a_sound_rule(site, action):
    with pytest.raises(PermissionDenied):
        action(site.lead, site.team, 30)
    for rule in [(None, 0), (None, -1), (None, 10**30), (None, None, True), (site.team, 5, True)]:
        with pytest.raises(SpecError):
            action(site.admin, *rule)
    assert retention.rules() == retention.Rules(None, {})
