from datetime import UTC, datetime

import pytest

from jobs.accounts import audit
from jobs.accounts.models import AuditEntry, Team
from tests.support.people import signed_in


@pytest.fixture
def site(site):
    rows = [
        (site.owner, "job.launch", "one", site.team, ""),
        (site.teammate, "job.kill", "two", site.team, "100% stuck"),
        (site.owner, "token.create", "three", None, ""),
        (site.outsider, "dataset.delete", "four", Team.objects.get(name="other"), ""),
        (None, "workspace.delete_path", "five", site.team, ""),
    ]
    for day, row in enumerate(rows, 1):
        audit.record(*row)
        AuditEntry.objects.filter(subject=row[2]).update(time=datetime(2026, 3, day, tzinfo=UTC))
    return site


def subjects(user, query=""):
    """The API's answer, having checked that the page shows the same."""
    browser = signed_in(user)
    found = [entry["subject"] for entry in browser.get(f"/api/v1/audit/?{query}").json()["results"]]
    assert [entry.subject for entry in browser.get(f"/audit/?{query}").context["page"]] == found
    return " ".join(found)


@pytest.mark.parametrize(
    ("person", "expected"),
    [
        ("admin", "five four three two one"),
        ("lead", "five two one"),
        ("owner", "three one"),
        ("viewer", ""),
        ("outsider", "four"),
    ],
)
def test_people_see_their_own_actions_and_those_in_teams_that_they_lead(site, person, expected):
    assert subjects(getattr(site, person)) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("team=other", "four"),
        ("user=owner", "three one"),
        ("action=job", "two one"),
        ("action=delete", "five four"),
        ("action=job.kill", "two"),
        ("action=jo", ""),
        ("action=(", ""),
        ("search=%25", "two"),
        ("search=THREE", "three"),
        ("since=2026-03-02&until=2026-03-04", "three two"),
        ("since=2026-03-05T01:00%2B01:00", "five"),
        ("user=owner&team=default&search=&since=", "one"),
    ],
)
def test_filters(site, query, expected):
    assert subjects(site.admin, query) == expected


def test_the_filters_choices_give_nothing_away(site):
    context = signed_in(site.outsider).get("/audit/").context
    assert (context["people"], context["actions"]) == (["outsider"], ["dataset.delete"])


@pytest.mark.parametrize("query", ["since=yesterday", "until=0001-01-01T00:00%2B10:00", "search=%00"])
@pytest.mark.parametrize("route", ["/audit/", "/api/v1/audit/"])
def test_a_bad_filter_is_named(site, route, query):
    response = signed_in(site.admin).get(f"{route}?{query}")
    assert response.status_code == 400
    assert list(response.context["errors"] if route == "/audit/" else response.json()) == [
        query.split("=")[0]
    ]


def test_the_page_follows_the_switcher_unless_the_url_names_a_team(site, client):
    client.force_login(site.admin)
    client.post("/switch-team/", {"team": "other"})
    shown = [len(client.get(f"/audit/{query}").context["page"]) for query in ("", "?team=default", "?team=*")]
    assert shown == [1, 3, 5]


def test_paging_keeps_the_filter_and_text_stays_text(site, client, django_assert_max_num_queries):
    for number in range(60):
        audit.record(site.owner, "job.kill", f"<i>{number}", site.team)
    client.force_login(site.lead)
    with django_assert_max_num_queries(8):
        first = client.get("/audit/?user=owner").text
    assert ('href="?user=owner&amp;page=2"' in first, "<i>" in first) == (True, False)
    assert len(client.get("/audit/?user=owner&page=2").context["page"]) == 11
