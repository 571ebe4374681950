import csv
import io

import pytest
from django.test import Client

from jobs.accounts.actions import create_token
from jobs.accounts.models import AuditEntry, User
from jobs.compute.models import InstanceType
from jobs.scheduler import queue
from tests.support.people import FAST_HASHING, PASSWORD
from webapp.spreadsheet import as_text

HUGE = 10**30


@pytest.fixture
def call(site):
    def call(method, route, body=None, user=None):
        client = Client()
        client.force_login(user or site.admin)
        url = route if route.startswith("/") else f"/api/v1/{route}"
        return getattr(client, method)(
            url, body, **({} if method == "get" else {"content_type": "application/json"})
        )

    return call


def signed_in_as(client):
    page = client.get("/")
    return page.context["user"].username if page.status_code == 200 else None


def test_a_new_user_signs_in_once_by_their_link(site, call):
    made = call("post", "admin/users/", {"username": "new", "team": "other", "role": "viewer"}).json()
    assert (made["teams"], made["last_sign_in"]) == ([{"team": "other", "role": "viewer"}], None)
    replacement = call("post", f"admin/users/{made['id']}/sign-in-link/").json()["sign_in_link"]
    outcomes = []
    for link in (made["sign_in_link"], replacement, replacement):
        (browser := Client()).get(link)
        outcomes.append(signed_in_as(browser))
    assert outcomes == [None, "new", None]
    assert call("get", "admin/users/").json()["results"][0]["last_sign_in"]
    entries = AuditEntry.objects.filter(user=site.admin, subject="new")
    assert [entry.action for entry in entries] == ["user.issue_link", "member.add", "user.create"]


def test_deactivating_ends_tokens_sessions_and_links_for_good(site, call):
    route = f"admin/users/{site.owner.pk}/"
    script = Client(headers={"Authorization": f"Bearer {create_token(site.owner, 'ci')}"})
    browser, bystander = Client(), Client()
    browser.force_login(site.owner)
    bystander.force_login(site.teammate)
    link = call("post", route + "sign-in-link/").json()["sign_in_link"]
    assert (script.get("/api/v1/jobs/").status_code, signed_in_as(browser)) == (200, "owner")
    assert call("patch", route, {"active": False}).json()["active"] is False
    assert call("post", route + "sign-in-link/").status_code == 409
    assert call("patch", route, {"active": True}).json()["active"] is True
    browser.get(link)
    assert (script.get("/api/v1/jobs/").status_code, signed_in_as(browser)) == (401, None)
    assert signed_in_as(bystander) == "teammate"


@pytest.mark.parametrize("change", [{"active": False}, {"admin": False}])
def test_the_last_active_admin_stays(site, call, change):
    own, heir = f"admin/users/{site.admin.pk}/", f"admin/users/{site.lead.pk}/"
    call("patch", heir, {"admin": True, "active": False})
    refused = call("patch", own, change)
    assert (refused.status_code, "last active server admin" in refused.json()["detail"]) == (409, True)
    call("patch", heir, {"active": True})
    assert call("patch", own, change).status_code == 200
    assert call("patch", heir, change, user=site.lead).status_code == 409
    assert call("get", "/admin/", user=site.lead).status_code == 200


def test_djangos_admin_cannot_remove_the_last_admin_either(site, client):
    client.force_login(site.admin)
    page = f"/admin/accounts/user/{site.admin.pk}/"
    saved = client.post(page + "change/", {"username": "admin", "email": "admin@example.com"})
    assert (saved.status_code, client.post(page + "delete/", {"post": "yes"}).status_code) == (302, 403)
    admin = User.objects.get(pk=site.admin.pk)
    assert (admin.email, admin.is_active, admin.is_superuser) == ("admin@example.com", True, True)


def test_djangos_admin_keeps_the_rules_for_usernames_and_the_audit_log(site, client, settings):
    settings.PASSWORD_HASHERS = FAST_HASHING
    client.force_login(site.admin)
    users, password = "/admin/accounts/user/", {"password1": PASSWORD, "password2": PASSWORD}
    for name in ("Runyard", "OWNER", "\N{CYRILLIC SMALL LETTER O}wner"):
        for page in ("add/", f"{site.lead.pk}/change/"):
            assert (
                "username"
                in client.post(users + page, {"username": name, **password}).context["adminform"].form.errors
            )
    client.post(users + "add/", {"username": "new", **password})
    page = f"{users}{User.objects.get(username='new').pk}/"
    client.post(page + "change/", {"username": "New"})
    client.post(page + "password/", password)
    client.post(page + "delete/", {"post": "yes"})
    assert list(site.admin.auditentry_set.order_by("id").values_list("action", "subject", "detail")) == [
        ("user.create", "new", ""),
        ("user.update", "New", "username, was new"),
        ("user.update", "New", "password"),
        ("user.delete", "New", ""),
    ]


@pytest.mark.parametrize(
    ("method", "route", "body", "key"),
    [
        *[
            ("post", "admin/users/", {"username": name}, "username")
            for name in ("OWNER", "=1+1", "a" * 151, "a\0")
        ],
        ("post", "admin/users/", {"username": "new", "email": "x"}, "email"),
        ("post", "admin/users/", {"username": "new", "team": "none"}, "team"),
        ("post", "admin/users/", {"username": "new", "role": "boss"}, "role"),
        ("post", "instances/", {"name": "cpu.1", "cpus": 1}, "name"),
        ("post", "instances/", {"name": "a b", "cpus": 1}, "name"),
        ("post", "instances/", {"name": "new", "cpus": 0}, "cpus"),
        ("post", "instances/", {"name": "new", "cpus": 1, "cluster": "none"}, "cluster"),
        ("post", "instances/", {"name": "new", "cpus": 1, "gpus": HUGE}, "gpus"),
        *[
            ("post", "instances/", {"name": "new", "cpus": 1, "memory_bytes": size}, "memory_bytes")
            for size in ("lots", -1, 10**25, "9" * 400, [1], None)
        ],
        ("post", "admin/retention/", {"days": HUGE}, "days"),
        ("post", "admin/retention/", {"days": 1, "teams": "other"}, "teams"),
        ("post", "admin/retention/", {"days": 1, "\ud800": 1}, "?"),
        ("post", "admin/retention/", {"days": 1, "team": ""}, "team"),
        ("get", "admin/retention/preview/", {"days": 1, "team": "none"}, "team"),
        ("get", "usage/", {"since": "yesterday"}, "since"),
        ("get", "usage.csv", {"since": "2025-02-02", "until": "2025-02-01"}, "since"),
        ("get", "usage/", {"by": "planet"}, "by"),
    ],
)
def test_bad_input_names_its_field_and_changes_nothing(site, call, method, route, body, key):
    counts = User.objects.count(), InstanceType.objects.count()
    answer = call(method, route, body)
    assert (answer.status_code, list(answer.json())) == (400, [key])
    assert (User.objects.count(), InstanceType.objects.count()) == counts


def test_odd_ids_and_queries_are_refused_politely(site, call):
    assert [call("patch", f"{kind}/{HUGE}/", {}).status_code for kind in ("admin/users", "instances")] == [
        404
    ] * 2
    assert call("get", "/console/", {"q": "\0" + "%" * 99_999, "page": HUGE}).status_code == 200
    for tab, query in [
        ("usage", {"since": "<b>"}),
        ("usage", {"team": "\0"}),
        ("retention", {"keep": "days"}),
        ("retention", {"keep": "days", "days": HUGE}),
        ("retention", {"keep": "default"}),
    ]:
        page = call("get", f"/console/{tab}/", query)
        assert (page.status_code, "notice error" in page.text, '"<b>' in page.text) == (400, True, False)


def test_anyone_sees_what_clusters_have_free(site, call):
    site.submit(instance="cpu.1"), site.submit(instance="cpu.4")
    queue.schedule()
    (cluster,) = call("get", "clusters/", user=site.viewer).json()["results"]
    (node,) = cluster["nodes"]
    assert (cluster["queued_jobs"], node["cpus"], node["cpus_used"], node["memory_bytes_used"]) == (
        1,
        4,
        1,
        4 << 30,
    )
    sizes = call("get", "instances/", user=site.viewer).json()["results"]
    assert [(size["name"], size["free"], size["total"]) for size in sizes] == [
        *[("cpu.1", 3, 4), ("cpu.2", 1, 2), ("cpu.4", 0, 1)]
    ]
    call("post", "admin/retention/", {"team": "other", "days": 7})
    assert [list(team.values()) for team in call("get", "admin/teams/").json()["results"]] == [
        ["default", 5, 1, 1, None, None, None, None, True],
        ["other", 1, 0, 0, None, None, None, 7, False],
    ]


@pytest.mark.parametrize("tab", ["", "teams/", "clusters/", "storage/", "retention/", "usage/"])
def test_tabs_are_for_server_admins_and_usage_for_team_admins_too(site, call, tab):
    site.submit()
    queue.schedule()
    statuses = [
        call("get", f"/console/{tab}", user=user).status_code for user in (site.admin, site.lead, site.owner)
    ]
    assert statuses == [200, 200 if tab == "usage/" else 403, 403]


def test_names_stay_text_in_the_csv(site, call):
    for name in ("=1+1", "@SUM(A1)", 'é,"x'):
        site.submit(User.objects.create_superuser(name))
    queue.schedule()
    answer = call("get", "usage.csv", {"since": "2000-01-01", "until": "9999-12-31"})
    assert answer["Content-Disposition"] == 'attachment; filename="usage-2000-01-01-to-9999-12-31.csv"'
    rows = list(csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig"))))
    assert {row["user"] for row in rows} == {"'=1+1", "'@SUM(A1)", 'é,"x'}
    assert {(row["since"], row["team"], row["gpu_hours"], row["jobs"]) for row in rows} == {
        ("2000-01-01", "default", "0.0000", "1")
    }


def test_what_a_spreadsheet_would_convert_is_marked_as_text():
    converted = ["+1", "-1", "\t=1", " =1", "007", "1e5", "2025-01-01", "TRUE", "sept2", "mar-1"]
    assert [as_text(text) for text in converted] == [f"'{text}" for text in converted]
    plain = ["default", "a=1", "marketing", "true-north", ""]
    assert [as_text(text) for text in plain] == plain


def test_a_teams_admin_is_no_server_admin(site, call):
    user, instance = f"admin/users/{site.lead.pk}/", f"instances/{InstanceType.objects.first().pk}/"
    reads = ["users", "teams", "storage", "retention", "retention/preview"]
    posts = [
        "admin/users/",
        user + "sign-in-link/",
        "admin/storage/measure/",
        "admin/retention/",
        "instances/",
    ]
    calls = [("get", f"admin/{name}/") for name in reads] + [("post", route) for route in posts]
    calls += [("patch", user), ("patch", instance), ("delete", instance)]
    assert {call(method, route, {}, user=site.lead).status_code for method, route in calls} == {403}
