from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.accounts.actions import port_passes
from jobs.accounts.models import PortPass, digest
from runyard.errors import RunyardError
from tests.support.people import signed_in
from webapp.proxy import config, origins


@pytest.fixture
def configure(monkeypatch, settings):
    def configure(url, domain):
        monkeypatch.setenv("RUNYARD_PUBLIC_URL", url)
        monkeypatch.setenv("RUNYARD_PORTS_DOMAIN", domain)
        settings.RUNYARD_PUBLIC_URL = config.public_url()[0]
        settings.RUNYARD_PORTS_DOMAIN = config.ports_domain()

    return configure


@pytest.mark.parametrize(
    ("url", "domain", "reached_at", "expected"),
    [
        ("", "", "http://127.0.0.1:9000", "http://88-1.localhost:9000"),
        ("", "", "http://[::1]", "http://88-1.localhost"),
        ("", "", "https://runyard.example.com", "http://88-1.localhost:8000"),
        (
            "HTTPS://Example.com:443/",
            "*.Ports.example.com.",
            "http://localhost:1",
            "https://88-1.ports.example.com",
        ),
        ("http://10.0.0.5:8000", "lab.internal", "http://10.0.0.5:8000", "http://88-1.lab.internal:8000"),
    ],
)
def test_a_link_names_an_origin_that_the_proxy_knows(configure, url, domain, reached_at, expected):
    configure(url, domain)
    origin = origins.origin_of(1, 88, reached_at)
    assert str(origin) == expected
    assert origins.named_by(origin.host) == origins.named_by(origin.host.upper()) == origin


@pytest.mark.parametrize(
    "host", ["localhost", "88-1.example.com", "88-1.localhost.example.com", "88.localhost", ""]
)
def test_other_hosts_are_no_jobs(host):
    assert origins.named_by(host) is None


@pytest.mark.parametrize(
    ("url", "domain", "message"),
    [
        ("example.com", "", "Give an address with no path"),
        ("https://example.com/runyard", "", "Give an address with no path"),
        ("https://example.com", "https://ports.example.com", "Give a domain name"),
        ("https://example.com", "10.0.0.5", "Give a domain name"),
        ("", "ports.example.com", "needs RUNYARD_PUBLIC_URL"),
        ("http://runyard.example.com", "ports.example.com", "could set the cookies of runyard.example.com"),
    ],
)
def test_settings_that_cannot_work_are_refused(configure, url, domain, message):
    with pytest.raises(RunyardError, match=message):
        configure(url, domain)


def test_a_ticket_expires_and_is_no_pass(site):
    key = signed_in(site.owner).session.session_key
    ticket = port_passes.issue_ticket(key, "origin", digest("secret"))
    assert port_passes.session_key_for([ticket], "origin") is None
    PortPass.objects.update(ticket_expires_at=timezone.now() - timedelta(seconds=1))
    assert port_passes.redeem(ticket, "origin", ["secret"]) is None
    fresh = port_passes.issue_ticket(key, "origin", digest("secret"))
    assert port_passes.session_key_for([port_passes.redeem(fresh, "origin", ["secret"])], "origin") == key
    assert PortPass.objects.count() == 1


def test_the_page_links_a_port_only_for_those_who_may_open_it(site):
    job = site.submit(ports=[8888])
    for user in (site.owner, site.teammate, site.viewer, site.admin):
        page = signed_in(user, HTTP_HOST="localhost:9000").get(f"/jobs/{job.pk}/").text
        assert (f'href="http://8888-{job.pk}.localhost:9000/"' in page) == (user == site.owner)
        assert ("Only owner may open" in page) == (user != site.owner)


def test_the_dashboards_address_for_a_port_leads_there(site):
    job = site.submit(ports=[8888])
    owner = signed_in(site.owner, HTTP_HOST="localhost:9000")
    assert owner.get(f"/jobs/{job.pk}/ports/8888/?next=/lab").url == (
        f"http://8888-{job.pk}.localhost:9000/.runyard/start?dashboard=http%3A%2F%2Flocalhost%3A9000&next=%2Flab"
    )
    assert owner.get(f"/jobs/{job.pk}/ports/22/").status_code == 404
