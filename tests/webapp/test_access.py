"""Who gets what on every route."""

import io
from functools import cache

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from jobs.runs.templates import save_template
from jobs.storage import actions as storage
from runyard import JobSpec

PEOPLE = ["owner", "teammate", "viewer", "outsider"]
ALL = (200, 200, 200, 200)
TEAM = (200, 200, 200, 404)
PUBLIC = {"health", "sign-in", "sign-in-link", "sign-out", "api:no-such-route"}

# Route: the method, then the status for each of PEOPLE. `owner` made everything that the routes name.
ROUTES = {
    **dict.fromkeys(["dashboard", "jobs", "templates", "datasets", "workspaces"], ("get", *ALL)),
    **dict.fromkeys(["job", "job-tab", "job-summary", "job-files"], ("get", *TEAM)),
    "job-create": ("get", 200, 200, 403, 200),
    "job-preview": ("post", 200, 200, 403, 200),
    "job-kill": ("post", 302, 403, 403, 404),
    "template-edit": ("get", 200, 403, 403, 404),
    "template-delete": ("post", 302, 403, 403, 404),
    **{f"api:{name}": ("get", *ALL) for name in ["schema", "jobs", "templates", "datasets", "workspaces"]},
    **{f"api:{name}": ("get", *TEAM) for name in ["job", "logs", "metrics", "telemetry", "checkpoints"]},
    **{f"api:{name}": ("get", *TEAM) for name in ["results", "result-archive", "result-file"]},
    "api:kill": ("post", 200, 403, 403, 404),
    "api:uploads": ("post", 201, 201, 403, 201),
    "api:upload-file": ("put", 204, 404, 404, 404),
    "api:upload-finish": ("post", 201, 404, 404, 404),
    "api:workspace-file": ("put", 204, 404, 404, 404),
}


@cache
def route_arguments():
    found = {}
    for entry in get_resolver().url_patterns:
        if not str(entry.pattern).startswith("admin/"):
            prefix, patterns = (
                ("api:", entry.url_patterns) if isinstance(entry, URLResolver) else ("", [entry])
            )
            found |= {prefix + pattern.name: list(pattern.pattern.converters) for pattern in patterns}
    return found


@pytest.fixture
def call(site):
    job = site.submit()
    (job.results.root / "a").write_text("a")
    upload = storage.begin_upload(site.owner, "wiki")
    storage.write_file(site.owner, upload, "a", io.BytesIO(b"a"))
    values = {
        "job_id": job.pk,
        "template_id": save_template(site.owner, "t", JobSpec(name="a", command="ls")).pk,
        "workspace_id": storage.create_workspace(site.owner, "w").pk,
        "upload_id": upload.pk,
        "path": "a",
        "tab": "logs",
    }

    def call(client, route):
        url = reverse(route, kwargs={name: values[name] for name in route_arguments()[route]})
        return client.generic(ROUTES[route][0].upper(), url, '{"dataset": "d"}', "application/json")

    return call


def test_every_route_has_a_row():
    assert route_arguments().keys() == ROUTES.keys() | PUBLIC


@pytest.mark.parametrize("route", ROUTES)
def test_access(site, call, route):
    anonymous = call(Client(), route)
    assert anonymous.status_code == 401 if "api:" in route else anonymous.url.startswith("/sign-in/")
    statuses = {}
    for person in reversed(PEOPLE):  # the owner last, since that call may use the thing up
        client = Client()
        client.force_login(getattr(site, person))
        statuses[person] = call(client, route).status_code
    assert statuses == dict(zip(PEOPLE, ROUTES[route][1:], strict=True))


@pytest.mark.parametrize("route", [route for route, row in ROUTES.items() if row[0] != "get"])
def test_a_cookie_alone_changes_nothing(site, call, route):
    client = Client(enforce_csrf_checks=True)
    client.force_login(site.owner)
    assert call(client, route).status_code == 403


def test_the_admin_is_for_staff(site, client):
    client.force_login(site.lead)
    assert client.get("/admin/", follow=True).request["PATH_INFO"] == "/sign-in/"
