from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.compute import pulses
from jobs.compute.models import Node, Pulse
from jobs.executors import mirror
from jobs.runs import actions
from jobs.scheduler import fleet, node_desk, reconcile
from jobs.scheduler.description import describe
from runyard.errors import SpecError
from tests.support.fixtures import MACHINE


def join(site, name, installation="one"):
    node = Node.objects.filter(name=name).first() or fleet.add(site.admin, name)[0]
    with open(node_desk.greet(node)["probe"]) as probe:
        node_desk.join(
            node, installation, probe.read(), {key: MACHINE[key] for key in MACHINE.keys() - {"name"}}
        )
    return Node.objects.get(pk=node.pk)


def ago(seconds):
    return timezone.now() - timedelta(seconds=seconds)


@pytest.fixture
def node(site):
    site.submit(), Node.objects.update(drained=True)  # also makes the home
    actions.kill(site.owner, site.owner.job_set.get())
    return join(site, "far")


def after_silence(node, job, seconds, listening):
    Node.objects.filter(pk=node.pk).update(heard_at=ago(seconds))
    Pulse.objects.update_or_create(
        name=pulses.WEB, defaults={"since": ago(listening), "until": timezone.now()}
    )
    reconcile.reconcile()
    job.refresh_from_db()
    return job.state, job.reason, bool(job.stale_since)


@pytest.mark.parametrize(
    ("spec", "seconds", "listening", "outcome"),
    [
        ({"preempt": "resumable"}, 60, 9999, ("starting", "", True)),
        ({"preempt": "resumable"}, 130, 9999, ("queued", "lost", False)),
        ({"preempt": "resumable"}, 9999, 60, ("starting", "", True)),
        ({"retries": 1}, 130, 9999, ("queued", "lost", False)),
        ({}, 130, 9999, ("starting", "", True)),
        ({}, 3700, 9999, ("failed", "lost", False)),
    ],
)
def test_how_long_a_silent_node_keeps_its_job(site, node, spec, seconds, listening, outcome):
    job = site.submit(**spec)
    reconcile.reconcile()
    assert after_silence(node, job, seconds, listening) == outcome


def test_when_all_nodes_are_silent_none_is_lost(site, node):
    job = site.submit(preempt="resumable")
    reconcile.reconcile()
    join(site, "witness")
    assert after_silence(node, job, 9999, 9999) == ("starting", "", True)


@pytest.mark.parametrize("how", ["removed", "wiped"])
def test_a_job_that_was_given_up_is_fenced_and_takes_no_more_output(site, node, how):
    job = site.submit()
    reconcile.reconcile()
    replica = job.replica()
    after_silence(node, job, 60, 60)
    fleet.remove(site.admin, node) if how == "removed" else join(site, "far", "another")
    assert node_desk.hear(node, {replica.pk: mirror.Upload({"log": (0, b"late\n")})}, None) == []
    assert node_desk.hand_over(node, replica.pk) is None
    assert after_silence(node, job, 0, 60)[:2] == ("failed", "lost")
    assert replica.spool.fence.exists() and not replica.spool.log.exists()


def test_a_node_gets_nothing_of_another_nodes_replica(site, node):
    job = site.submit()
    reconcile.reconcile()
    replica, other = job.replica(), join(site, "other")
    assert node_desk.hand_over(other, replica.pk) is None and node_desk.hand_over(node, replica.pk)
    node_desk.hear(other, {replica.pk: mirror.Upload({"log": (0, b"forged\n")})}, None)
    assert not replica.spool.log.exists()


def test_the_jobs_of_a_dead_up_machine_end_when_it_is_removed(site, settings):
    job = site.submit()
    reconcile.reconcile()
    settings.RUNYARD_RUNS_JOBS = False
    Node.objects.update(heard_at=ago(60))
    fleet.remove(site.admin, node := Node.objects.get())
    assert after_silence(node, job, 60, 60)[:2] == ("failed", "lost")


def test_replicas_span_nodes_on_loopback_only_if_all_are(site):
    site.submit(), join(site, "beside")
    job = site.submit(replicas=7)
    reconcile.reconcile()
    assert {peer.address for peer in describe(job.replica(6)).peers} == {"127.0.0.1"}
    Node.objects.filter(name="beside").update(address="192.0.2.7")
    with pytest.raises(SpecError, match="can hold 4 replicas"):
        site.submit(replicas=5)
