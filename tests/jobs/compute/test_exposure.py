"""Which jobs may have ports, and what their owners are told."""

import pytest
from django.urls import reverse

from jobs.accounts.models import AuditEntry
from jobs.compute.models import Cluster
from jobs.runs.models import Job
from jobs.scheduler import dispatch
from jobs.scheduler.queue import schedule
from runyard.errors import SpecError
from tests.support.people import signed_in

ONLINE = {"own_network": True, "outbound": "pasta", "network_advice": ""}
OFFLINE = {"own_network": True, "outbound": "", "network_advice": "Install pasta."}
SHARED = {"own_network": False, "outbound": "", "network_advice": "There is no sandbox."}


@pytest.fixture(autouse=True)
def refusing(site):
    Cluster.objects.update(allows_open_ports=False)


def allow(site, allowed):
    route = f"/api/v1/clusters/{Cluster.objects.get().pk}/"
    answer = signed_in(site.admin).patch(route, {"allows_open_ports": allowed})
    assert answer.json()["allows_open_ports"] is allowed


def launch_of(job):
    schedule()
    return dispatch.describe(job.replica())


def test_isolated_jobs_share_a_port_and_may_take_the_servers(site, monkeypatch):
    monkeypatch.setattr("jobs.home.Home.server_port", lambda _: 8000)
    site.set_hardware(networking=ONLINE)
    for job in [site.submit(ports=[8888, 8000]) for _ in range(2)]:
        launch = launch_of(job)
        assert (launch.own_network, launch.outbound, launch.notices) == (True, "pasta", [])
        assert job.replica().ports == []
    assert not launch_of(site.submit()).own_network


def test_open_ports_need_the_opt_in_at_submission_and_again_at_launch(site):
    site.set_hardware(networking=SHARED)
    with pytest.raises(SpecError, match=r"ports: .*no sandbox.*ask an admin"):
        site.submit(ports=[8888])
    allow(site, True)
    allow(site, True)
    job = site.submit(ports=[8888])
    launch = launch_of(job)
    assert not launch.own_network
    assert "without sign-in" in launch.notices[0]
    assert b'id="open-ports"' in signed_in(site.owner).get(f"/jobs/{job.pk}/").content

    allow(site, False)
    dispatch.launch(job.replica().pk)
    assert "ask an admin" in job.replica().spool.read_exit().message
    entries = AuditEntry.objects.filter(action="cluster.update", user=site.admin).order_by("id")
    assert [entry.detail for entry in entries] == ["open ports allowed", "open ports refused"]


def test_an_offline_job_is_told(site):
    site.set_hardware(networking=OFFLINE)
    assert launch_of(site.submit(ports=[8888])).notices == [
        "A job with ports is offline here. Install pasta."
    ]


@pytest.mark.parametrize(
    ("networking", "allowed", "ports", "words"),
    [
        (OFFLINE, False, "8888", "offline here. Install pasta."),
        (SHARED, False, "8888", "ask an admin"),
        (SHARED, True, "8888", "without sign-in"),
        (ONLINE, True, "8888", None),
        (OFFLINE, False, "", None),
    ],
)
def test_the_form_warns_once_ports_are_typed(site, client, networking, allowed, ports, words):
    site.set_hardware(networking=networking)
    Cluster.objects.update(allows_open_ports=allowed)
    client.force_login(site.owner)
    page = client.post(reverse("job-preview"), {"ports": ports}).text
    warning = page.partition('id="network-warning"')[2].partition("</div>")[0]
    assert words in warning if words else "notice" not in warning


def test_the_job_page_offers_exec_only_to_those_who_may(site):
    job = site.submit()
    Job.objects.update(state="running")
    for user, offered in [(site.owner, True), (site.teammate, False), (site.admin, False)]:
        assert (f"runyard job exec {job.pk}" in signed_in(user).get(f"/jobs/{job.pk}/").text) is offered
