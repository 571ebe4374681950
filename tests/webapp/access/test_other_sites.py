"""Another site can make a browser send its cookie, and can point a name of its own at the server."""

import asyncio

import pytest
from django.test import Client

from jobs.accounts.actions import create_token
from jobs.storage.actions import workspaces
from tests.support.sockets import opens
from webapp.live import rounds

OWN = "localhost:8000"
OTHER_ORIGINS = [
    *("http://elsewhere.example", "http://localhost:8001", "http://localhost", "null", "http://["),
    *(f"http://8888-1.{OWN}", f"http://{OWN}.elsewhere.example"),  # the first is a job's page
]
OTHER_HOSTS = ["elsewhere.example", "localhost.elsewhere.example", ""]
JSON, YAML, FORM = "application/json", "application/yaml", "application/x-www-form-urlencoded"


@pytest.fixture
def browser(site):
    client = Client(enforce_csrf_checks=True, headers={"Host": OWN})
    client.force_login(site.admin)
    client.csrf = {"X-CSRFToken": str(client.get("/account/").context["csrf_token"])}
    return client


@pytest.mark.parametrize(
    ("method", "url", "body", "kind", "status"),
    [
        ("POST", "/api/v1/workspaces/", '{"name": "new"}', JSON, 201),
        ("POST", "/api/v1/jobs/", '{"name": "a", "command": "ls"}', JSON, 201),
        ("POST", "/api/v1/specs/check/", "{name: a, command: ls}", YAML, 200),
        ("PUT", "/api/v1/workspaces/{workspace}/dav/a", "a", "text/plain", 201),
        ("POST", "/jobs/{job}/kill/", "", FORM, 302),
        ("POST", "/admin/runs/job/", "action=kill&index=0&_selected_action=0", FORM, 302),
    ],
)
def test_a_session_writes_only_with_the_csrf_token_from_our_own_origin(
    site, browser, method, url, body, kind, status
):
    url = url.format(job=site.submit().pk, workspace=workspaces.create(site.admin, "w").pk)

    def send(**headers):
        return browser.generic(method, url, body, kind, headers=headers).status_code

    assert send(Origin=f"http://{OWN}") == send(**{"X-CSRFToken": "a" * 64}) == 403
    assert {send(Origin=origin, **browser.csrf) for origin in OTHER_ORIGINS} == {403}
    assert send(Origin=f"http://{OWN}", **browser.csrf) == status


def test_no_route_answers_under_another_name(site, browser):
    dav = f"/api/v1/workspaces/{workspaces.create(site.admin, 'w').pk}/dav/"
    for url in ("/jobs/", "/api/v1/me/", "/admin/", "/metrics", dav):
        statuses = [browser.get(url, headers={"Host": host}).status_code for host in (OWN, *OTHER_HOSTS)]
        assert statuses == [200, 400, 400, 400], url


@pytest.mark.django_db(transaction=True)
def test_each_socket_checks_the_origin_and_the_host(site, client, settings, monkeypatch):
    monkeypatch.setattr(rounds, "ROUND_SECONDS", 600)  # a database in memory cannot be read during a write
    job = site.submit()
    client.force_login(site.owner)
    cookie = {"host": OWN, "cookie": f"{settings.SESSION_COOKIE_NAME}={client.session.session_key}"}
    token = {"host": OWN, "authorization": f"Bearer {create_token(site.owner, 't')}"}
    cases = [
        (cookie | {"origin": f"http://{OWN}"}, "ws", True),
        (cookie | {"origin": f"https://{OWN}"}, "wss", True),
        (cookie | {"origin": f"https://{OWN}"}, "ws", True),  # behind a TLS proxy
        (cookie | {"origin": f"http://{OWN}"}, "wss", False),  # anyone on the way can write that page
        *((cookie | {"origin": origin}, "ws", False) for origin in OTHER_ORIGINS),
        *((cookie | {"host": host, "origin": f"http://{host}"}, "ws", False) for host in OTHER_HOSTS),
        (token, "ws", True),
        *((token | {"host": host}, "ws", False) for host in OTHER_HOSTS),
    ]

    async def mistakes():
        return [
            (path, headers, scheme)
            for path in ("/ws/jobs/", f"/ws/jobs/{job.pk}/", f"/ws/jobs/{job.pk}/exec/")
            for headers, scheme, expected in cases
            if await opens(path, headers, scheme) != expected
        ]

    assert asyncio.run(mistakes()) == []
