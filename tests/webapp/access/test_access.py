"""Walks every URL pattern and websocket, by every method, as every kind of user."""

import asyncio
import re
import shutil
from functools import cache
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from jobs.accounts.actions import create_token
from tests.support.sockets import opens
from tests.webapp.access.table import OUT, PEOPLE, ROUTES, SOCKETS, Row
from tests.webapp.access.things import filled_in, make_things, rolled_back
from webapp.live.routing import urlpatterns as sockets

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
REFUSED = {OUT, 403, 404, 405}
REDIRECTS = {"/admin/logout/", "/admin/password_change/"}  # to pages that check for themselves
UNNAMED_BY_ROWS = {"api:no-such-route"}


def patterns(entries, namespace="", prefix=""):
    for entry in entries:
        if isinstance(entry, URLResolver):
            inner = f"{entry.namespace}:" if entry.namespace else namespace
            yield from patterns(entry.url_patterns, inner, prefix + str(entry.pattern))
        else:
            yield f"{namespace}{entry.name}", prefix + str(entry.pattern), list(entry.pattern.converters)


@cache
def arguments_by_route():
    return {
        name: arguments
        for name, url, arguments in patterns(get_resolver().url_patterns)
        if not url.startswith("admin/")
    }


def method_and_route(key):
    return tuple(key.partition(",")[0].split())


@pytest.fixture
def call(site, settings, tmp_path):
    """Makes a request, and then puts the database and the files back as they were."""
    settings.RUNYARD_DATASET_ROOTS = [str(tmp_path / "data")]
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    things = make_things(site, tmp_path / "data")
    shutil.copytree(settings.RUNYARD_HOME, tmp_path / "pristine")
    sessions = {}
    for person in set(PEOPLE) - {"anonymous"}:
        (client := Client()).force_login(getattr(site, person))
        sessions[person] = client.cookies.output(header="", attrs=[""]).strip()
    clients = {checks: Client(enforce_csrf_checks=checks) for checks in (False, True)}

    def call(person, method, route, row=None, checks_csrf=False):
        row = row or Row(())
        ids = {"secret": "link" if route == "sign-in-link" else "invitation"} | (row.ids or {})
        url = route
        if not route.startswith("/"):
            url = reverse(
                route, kwargs={name: things[ids.get(name, name)] for name in arguments_by_route()[route]}
            )
        body = "" if row.body is None else filled_in(row.body, things)
        headers = {"Cookie": sessions.get(person, ""), "Depth": "0", "Destination": url + "2"}
        with rolled_back():
            response = clients[checks_csrf].generic(
                method, f"{url}?{row.query.format_map(things)}", body, "application/json", headers=headers
            )
        if method != "GET" and response.status_code < 400:
            shutil.rmtree(settings.RUNYARD_HOME)
            shutil.copytree(tmp_path / "pristine", settings.RUNYARD_HOME)
        to_sign_in = urlsplit(response.get("Location", "")).path in ("/sign-in/", "/admin/login/")
        return OUT if to_sign_in or response.status_code == 401 else response.status_code

    return call


def test_every_route_and_socket_has_a_row():
    assert arguments_by_route().keys() - UNNAMED_BY_ROWS == {method_and_route(key)[1] for key in ROUTES}
    assert {str(socket.pattern) for socket in sockets} == SOCKETS.keys()


def test_everyone_gets_what_the_table_says(call):
    found = {
        key: tuple(call(person, *method_and_route(key), row) for person in PEOPLE)
        for key, row in ROUTES.items()
    }
    assert [(key, found[key]) for key, row in ROUTES.items() if found[key] != row.statuses] == []


def test_a_method_that_has_no_row_is_refused_even_to_who_could_do_most(call):
    rows = set(map(method_and_route, ROUTES))
    answered = {
        (method, route, person): status
        for route in arguments_by_route().keys() - UNNAMED_BY_ROWS
        for method in METHODS
        for person in ("owner", "admin")
        if (method, route) not in rows and (status := call(person, method, route)) not in REFUSED
    }
    assert answered == {}


def test_a_cookie_alone_changes_nothing(call):
    answered = {
        key: status
        for key, row in ROUTES.items()
        if not key.startswith(("GET", "POST api:login", "POST api:sign-up", "POST api:node-"))  # no cookie
        and (status := call("admin", *method_and_route(key), row, checks_csrf=True)) != 403
    }
    assert answered == {}


def test_djangos_admin_is_for_the_servers_admins(call):
    urls = {
        "/" + re.sub(r"\(\?P<.*?\)|<.*?>|[$^]", "1", url)
        for _, url, _ in patterns(get_resolver().url_patterns)
        if url.startswith("admin/")
    }
    assert len(urls) > 100
    assert call("admin", "GET", "/admin/") == 200
    for person in ("owner", "teammate", "viewer", "outsider", "anonymous"):
        assert {url for url in urls if call(person, "GET", url) not in REFUSED} <= REDIRECTS


@pytest.mark.django_db(transaction=True)
def test_sockets_open_for_whom_the_table_says(site):
    job = site.submit()
    credentials = {
        person: {"authorization": f"Bearer {create_token(getattr(site, person), 't')}"}
        for person in set(PEOPLE) - {"anonymous"}
    }

    async def opens_for(route, person):
        return await opens("/" + route.replace("<int:job_id>", str(job.pk)), credentials.get(person, {}))

    async def walk():
        return {route: tuple([await opens_for(route, person) for person in PEOPLE]) for route in SOCKETS}

    assert asyncio.run(walk()) == SOCKETS
