from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from jobs.accounts.actions import invitations, teams
from jobs.accounts.models import AuditEntry, Invitation, Team, User
from tests.support.people import PASSWORD, secret_of, signed_in

ROUTE = "/api/v1/teams/default/invitations/"


def invite(site, **terms):
    return secret_of(signed_in(site.lead).post(ROUTE, terms).json()["url"])


def sign_up(secret, username="new", password=PASSWORD):
    body = {"invitation": secret, "username": username, "password": password}
    return signed_in().post("/api/v1/sign-up/", body)


def role_of(site, username):
    return site.team.memberships.filter(user__username=username).values_list("role", flat=True).first()


@pytest.mark.parametrize(("person", "status"), [("owner", 403), ("viewer", 403), ("outsider", 404)])
def test_only_the_teams_admins_handle_invitations(site, person, status):
    invite(site)
    api = signed_in(getattr(site, person))
    assert (api.get(ROUTE).status_code, api.post(ROUTE, {}).status_code) == (status, status)
    assert api.delete(f"/api/v1/invitations/{Invitation.objects.get().pk}/").status_code == 404


def test_the_secret_is_shown_once_and_stored_nowhere(site):
    secret, api = invite(site), signed_in(site.lead)
    assert [each["max_uses"] for each in api.get(ROUTE).json()["results"]] == [1]
    stored = [list(Invitation.objects.values()), list(AuditEntry.objects.values())]
    assert secret not in f"{stored} {api.get(ROUTE).text} {api.get('/teams/default/').text}"


def test_a_signed_in_user_joins_on_post_only(site):
    link, browser = f"/join/{invite(site, role='viewer')}/", Client()
    browser.force_login(site.outsider)
    assert ("Join as outsider" in browser.get(link).text, role_of(site, "outsider")) == (True, None)
    assert (browser.post(link).url, role_of(site, "outsider")) == ("/teams/default/", "viewer")


def test_another_site_cannot_make_someone_join(site):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(site.outsider)
    assert browser.post(f"/join/{invite(site)}/").status_code == 403


def test_a_newcomer_gets_an_account_and_a_session(site, client):
    form = {"username": "new", "password": PASSWORD, "password_again": PASSWORD}
    link = f"/join/{invite(site)}/"
    assert "differ" in client.post(link, form | {"password_again": "x"}).text
    assert client.post(link, form).url == "/teams/default/"
    me = client.get("/api/v1/me/").json()
    assert (me["server_admin"], me["teams"]) == (False, [{"name": "default", "role": "member"}])
    assert User.objects.get(username="new").check_password(PASSWORD)


@pytest.mark.parametrize(
    "bad",
    [
        *({"username": name} for name in ["OWNER", "Runyard", "оwner", "..", "a b", "x" * 151]),
        *({"password": password} for password in ["short", "password123"]),
    ],
)
def test_a_refused_sign_up_makes_no_user_and_uses_nothing_up(site, bad):
    secret, users = invite(site), User.objects.count()
    response = sign_up(secret, **bad)
    assert (response.status_code, list(response.json()), User.objects.count()) == (400, list(bad), users)
    assert sign_up(secret).status_code == 201


def test_without_a_link_no_one_learns_which_names_are_taken(site):
    assert list(sign_up("made-up", "owner").json()) == ["invitation"]


@pytest.mark.parametrize("uses", [1, 3])
def test_a_link_works_as_often_as_it_says(site, uses):
    secret = invite(site, max_uses=uses)
    assert [sign_up(secret, f"new{n}").status_code for n in range(uses + 1)] == [201] * uses + [400]
    assert signed_in(site.lead).get(ROUTE).json()["results"] == []


def test_a_member_keeps_their_role_and_the_link_its_use(site):
    secret = invite(site, role="viewer")
    assert signed_in(site.owner).post("/api/v1/join/", {"invitation": secret}).json()["role"] == "member"
    assert sign_up(secret).status_code == 201


def test_someone_removed_cannot_return_by_the_same_link(site):
    secret = invite(site, max_uses=5)
    teams.remove_member(site.lead, invitations.accept(site.outsider, secret))
    assert signed_in(site.outsider).post("/api/v1/join/", {"invitation": secret}).status_code == 409
    assert role_of(site, "outsider") is None


def expire(site):
    Invitation.objects.update(expires_at=timezone.now())


def revoke(site):
    signed_in(site.admin).delete(f"/api/v1/invitations/{Invitation.objects.get().pk}/")


def remove_maker(site):
    teams.remove_member(site.admin, site.lead.memberships.get())


def demote_maker_for_a_while(site):
    for role in ("member", "admin"):
        teams.set_role(site.admin, site.lead.memberships.get(), role)


def deactivate_maker_for_a_while(site):
    for site.lead.is_active in (False, True):
        site.lead.save()


@pytest.mark.parametrize(
    "end", [expire, revoke, remove_maker, demote_maker_for_a_while, deactivate_maker_for_a_while]
)
def test_an_invitation_ends(site, client, end):
    secret = invite(site)
    assert client.get(f"/join/{secret}/").status_code == 200
    end(site)
    assert (client.get(f"/join/{secret}/").status_code, sign_up(secret).status_code) == (404, 400)


def test_a_server_admins_invitation_ends_with_that_office(site):
    _, secret = invitations.create(site.admin, Team.objects.get(name="other"))
    site.admin.save()
    assert invitations.find(secret)
    User.objects.update(is_superuser=False)
    assert invitations.find(secret) is None


def test_the_expiry_is_the_one_asked_for(site):
    invite(site, expires_in="1d12h")
    made = Invitation.objects.get()
    assert round((made.expires_at - made.created_at) / timedelta(hours=1)) == 36


@pytest.mark.parametrize(
    "bad",
    [
        *({"expires_in": text} for text in ["7", 7, "0d", "91d", "never", "9" * 5000 + "d"]),
        *({"max_uses": count} for count in [0, 10**30]),
        {"role": "owner"},
    ],
    ids=lambda bad: str(bad)[:30],
)
def test_bad_terms_are_refused_by_field(site, bad):
    response = signed_in(site.lead).post(ROUTE, bad)
    assert (response.status_code, list(response.json())) == (400, list(bad))
