from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.accounts.actions import create_token, user_for_token
from jobs.accounts.models import ApiToken, AuditEntry
from tests.support.people import signed_in

ROUTE = "/api/v1/tokens/"


def test_a_token_is_shown_once_and_works_until_revoked(site):
    api = signed_in(site.viewer)
    made = api.post(ROUTE, {"name": "<b>laptop</b>"}).json()
    page = api.get("/account/").text
    assert made["token"] not in page + api.get(ROUTE).text + str(list(AuditEntry.objects.values()))
    assert ("&lt;b&gt;laptop" in page, "<b>laptop" in page) == (True, False)
    assert user_for_token(made["token"]) == site.viewer
    assert api.delete(f"{ROUTE}{made['id']}/").status_code == 204
    assert user_for_token(made["token"]) is None
    assert [entry.action for entry in AuditEntry.objects.all()] == ["token.revoke", "token.create"]


@pytest.mark.parametrize(
    ("terms", "days"), [({}, 90), ({"expires_in": "48h"}, 2), ({"expires_in": "never"}, None)]
)
def test_a_token_lasts_as_long_as_asked(site, terms, days):
    signed_in(site.owner).post(ROUTE, {"name": "a"} | terms)
    token = ApiToken.objects.get()
    assert (token.expires_at and round((token.expires_at - token.created_at) / timedelta(days=1))) == days


def test_an_expired_token_stays_listed_as_such(site):
    create_token(site.owner, "old")
    ApiToken.objects.update(expires_at=timezone.now())
    assert [token["expired"] for token in signed_in(site.owner).get(ROUTE).json()["results"]] == [True]


def test_the_last_use_is_noted_without_a_write_for_each_request(site, django_assert_num_queries):
    token = create_token(site.owner, "a")
    assert ApiToken.objects.get().last_used_at is None
    user_for_token(token)
    with django_assert_num_queries(1):
        user_for_token(token)
    yesterday = timezone.now() - timedelta(days=1)
    ApiToken.objects.update(last_used_at=yesterday)
    user_for_token(token)
    assert ApiToken.objects.get().last_used_at > yesterday


@pytest.mark.parametrize("person", ["teammate", "lead", "admin"])
def test_tokens_are_personal(site, person):
    create_token(site.owner, "a")
    api = signed_in(getattr(site, person))
    assert api.get(ROUTE).json()["results"] == []
    assert api.delete(f"{ROUTE}{ApiToken.objects.get().pk}/").status_code == 404


def test_revoking_in_the_django_admin_is_recorded(site, client):
    create_token(site.owner, "a")
    client.force_login(site.admin)
    form = {"action": "delete_selected", "_selected_action": [ApiToken.objects.get().pk], "post": "yes"}
    client.post("/admin/accounts/apitoken/", form)
    assert (ApiToken.objects.count(), str(AuditEntry.objects.first())) == (0, "admin: token.revoke a")


@pytest.mark.parametrize("bad", [{"name": ""}, {"name": "a\nb"}, {"name": "x" * 101}, {"expires_in": "30"}])
def test_a_bad_token_is_refused_by_field(site, bad):
    response = signed_in(site.owner).post(ROUTE, {"name": "a"} | bad)
    assert (response.status_code, list(response.json())) == (400, list(bad))
