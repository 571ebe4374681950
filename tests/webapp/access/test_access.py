"""Walks every URL pattern and websocket, by every method, as every kind of user."""

import asyncio
import io
import json
import re
import shutil
import zipfile
from functools import cache
from urllib.parse import urlsplit

import pytest
from asgiref.testing import ApplicationCommunicator
from channels.routing import URLRouter
from django.conf import settings as django_settings
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from jobs.accounts.actions import create_sign_in_link, create_token, invitations, tokens
from jobs.accounts.models import User
from jobs.compute import catalogue, engines
from jobs.pipelines import actions as pipelines
from jobs.pipelines.glue import plan as glue
from jobs.runs.actions import kill
from jobs.runs.templates import save_template
from jobs.scheduler import fleet
from jobs.secrets import actions as secrets
from jobs.secrets import connections
from jobs.storage.actions import workspaces
from jobs.transfers import actions as transfers
from runyard import JobSpec
from tests.support.trees import write_tree
from tests.webapp.access.table import GLUE, NO_SLURM, OUT, PASSWORD, PEOPLE, ROUTES, SOCKETS, SPEC, Row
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


def make_things(site, folder):
    owner, files, archive = site.owner, {"a": b"a"}, io.BytesIO()
    code = site.push_code(files)
    kill(owner, job := site.submit(ports=[8888], code={"upload": code.digest}))
    write_tree(job.results.root, files)
    shared, private, lent = (workspaces.create(owner, name) for name in ("shared", "private", "lent"))
    for workspace in (shared, private, lent):
        write_tree(workspace.volume.root, files)
    workspaces.share(owner, shared)
    workspaces.share(owner, lent, "other", "ro")
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("a", "a")
    transfers.cancel(owner, transfer := transfers.results_to_dataset(owner, job, "copy"))
    invitation, invitation_secret = invitations.create(site.lead, site.team)
    someone = User.objects.create_user("someone", password=PASSWORD)
    return {
        "job_id": job.pk,
        "sweep_id": site.submit(sweep={"values": {"X": [1]}}).sweep_id,
        "pipeline_id": pipelines.start(owner, glue.plan(owner, **GLUE)).pk,
        "node_id": fleet.add(site.admin, "joined")[0].pk,
        "engine_id": engines.add(site.admin, "hpc", "slurm", NO_SLURM).pk,
        "code_id": code.pk,
        "cluster_id": job.cluster_id,
        "instance_id": job.instance_id,
        "image_id": catalogue.add(site.admin, "bert").pk,
        "template_id": save_template(owner, "t", JobSpec(**SPEC)).pk,
        "personal_template": save_template(owner, "own", JobSpec(**SPEC), scope="personal").pk,
        "dataset_id": site.push("d", files).dataset_id,
        "model_id": site.push_model("m", files).model_id,
        "upload_id": site.upload("u", {"a.zip": archive.getvalue()}).pk,
        "workspace_id": shared.pk,
        "private": private.pk,
        "lent": lent.pk,
        "transfer_id": transfer.pk,
        "secret_id": secrets.create(owner, "s", PASSWORD, team="default").pk,
        "personal_secret": secrets.create(owner, "own", PASSWORD).pk,
        "connection_id": connections.create(
            owner, "c", "s3", "s3://data", username="key-id", password=PASSWORD
        ).pk,
        "token_id": tokens.issue(owner, "t", "1d")[0].pk,
        "invitation_id": invitation.pk,
        "invitation": invitation_secret,
        "link": create_sign_in_link(someone),
        "user_id": someone.pk,
        "folder": str(write_tree(folder, files)),
        **dict.fromkeys(["team", "team_name"], "default"),
        "username": "owner",
        "number": 1,
        "port": 8888,
        "path": "a",
        "new_path": "b",
        "tab": "results",
        "name": "causal-lm",
    }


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
        body = (
            ""
            if row.body is None
            else re.sub(r"\{(\w+)\}", lambda name: things[name[1]], json.dumps(row.body))
        )
        headers = {"Cookie": sessions.get(person, ""), "Depth": "0", "Destination": url + "2"}
        undone = transaction.atomic()
        undone._from_testcase = True  # as Django's TestCase does, so that durable blocks may run inside
        with undone:
            response = clients[checks_csrf].generic(
                method, f"{url}?{row.query.format_map(things)}", body, "application/json", headers=headers
            )
            transaction.set_rollback(True)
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
        person: [(b"authorization", f"Bearer {create_token(getattr(site, person), 't')}".encode())]
        for person in set(PEOPLE) - {"anonymous"}
    }

    async def opens(route, person):
        path = "/" + route.replace("<int:job_id>", str(job.pk))
        headers = [(b"host", django_settings.ALLOWED_HOSTS[0].encode()), *credentials.get(person, [])]
        socket = ApplicationCommunicator(
            URLRouter(sockets), {"type": "websocket", "path": path, "query_string": b"", "headers": headers}
        )
        await socket.send_input({"type": "websocket.connect"})
        answer = await socket.receive_output(60)
        await socket.send_input({"type": "websocket.disconnect", "code": 1000})
        await socket.wait(60)
        return answer["type"] == "websocket.accept"

    async def walk():
        return {route: tuple([await opens(route, person) for person in PEOPLE]) for route in SOCKETS}

    assert asyncio.run(walk()) == SOCKETS
