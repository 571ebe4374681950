import pytest

from jobs.accounts.actions import teams
from jobs.accounts.models import AuditEntry, Membership, Team, User
from runyard.errors import Conflict
from tests.support.people import signed_in

MEMBERS = "/api/v1/teams/default/members/"


def roles(team="default"):
    return dict(Membership.objects.filter(team__name=team).values_list("user__username", "role"))


def test_a_list_shows_own_teams_with_role_and_size(site):
    def listed(user):
        found = signed_in(user).get("/api/v1/teams/").json()["results"]
        return {team["name"]: (team["role"], team["members"]) for team in found}

    assert listed(site.viewer) == {"default": ("viewer", 5)}
    assert listed(site.admin) == {"default": ("admin", 5), "other": (None, 1)}


def test_only_a_server_admin_creates_a_team(site):
    assert signed_in(site.lead).post("/api/v1/teams/", {"name": "vision"}).status_code == 403
    assert signed_in(site.admin).post("/api/v1/teams/", {"name": "vision"}).status_code == 201
    signed_in(site.admin).post("/api/v1/teams/", {"name": "speech", "admin": "owner"})
    assert (roles("vision"), roles("speech")) == ({"admin": "admin"}, {"owner": "admin"})


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"name": "Default"}, "name"),
        ({"name": "a/b"}, "name"),
        ({"name": "x" * 101}, "name"),
        ({"name": ["a"]}, "name"),
        ({"name": "new", "admin": "nobody"}, "admin"),
    ],
)
def test_a_bad_team_is_refused_by_field(site, body, field):
    response = signed_in(site.admin).post("/api/v1/teams/", body)
    assert (response.status_code, list(response.json()), Team.objects.count()) == (400, [field], 2)


def test_only_an_empty_team_can_be_deleted(site):
    site.submit()
    assert signed_in(site.outsider).delete("/api/v1/teams/other/").status_code == 403
    refused = signed_in(site.admin).delete("/api/v1/teams/default/")
    assert (refused.status_code, "still has jobs" in refused.json()["detail"]) == (409, True)
    assert signed_in(site.admin).delete("/api/v1/teams/other/").status_code == 204
    assert [team.name for team in Team.objects.all()] == ["default"]


@pytest.mark.parametrize(
    ("person", "status"), [("lead", 200), ("owner", 403), ("viewer", 403), ("outsider", 404)]
)
def test_only_the_teams_admins_change_a_role(site, person, status):
    response = signed_in(getattr(site, person)).patch(f"{MEMBERS}viewer/", {"role": "admin"})
    assert (response.status_code, roles()["viewer"]) == (status, "admin" if status == 200 else "viewer")


@pytest.mark.parametrize(
    ("person", "status"), [("lead", 204), ("teammate", 204), ("owner", 403), ("outsider", 404)]
)
def test_a_member_is_removed_by_an_admin_or_by_themselves(site, person, status):
    response = signed_in(getattr(site, person)).delete(f"{MEMBERS}teammate/")
    assert (response.status_code, "teammate" in roles()) == (status, status != 204)


def test_only_a_server_admin_adds_someone_unasked(site):
    body = {"username": "outsider", "role": "viewer"}
    statuses = [
        signed_in(user).post(MEMBERS, body).status_code for user in (site.lead, site.admin, site.admin)
    ]
    assert (statuses, roles()["outsider"]) == ([403, 201, 400], "viewer")


@pytest.mark.parametrize("person", ["outsider", "admin"])
def test_the_last_admin_can_be_neither_demoted_nor_removed(site, person):
    dormant = User.objects.create_user("dormant", is_active=False)
    Membership.objects.create(team=Team.objects.get(name="other"), user=dormant, role="admin")
    api, route = signed_in(getattr(site, person)), "/api/v1/teams/other/members/outsider/"
    for response in (api.patch(route, {"role": "member"}), api.delete(route)):
        assert (response.status_code, "last admin" in response.json()["detail"]) == (409, True)
    assert roles("other")["outsider"] == "admin"


def test_two_admins_cannot_both_leave(site):
    first, second = Membership.objects.filter(team=site.team, role="admin")
    teams.remove_member(first.user, first)
    with pytest.raises(Conflict, match="last admin"):
        teams.remove_member(second.user, second)


def test_the_django_admin_cannot_take_an_admin_away(site, client):
    client.force_login(site.admin)
    page = f"/admin/accounts/membership/{site.outsider.memberships.get().pk}"
    assert client.post(f"{page}/change/", {"role": "viewer"}).status_code == 403
    assert client.post(f"{page}/delete/", {"post": "yes"}).status_code == 403


def test_someone_removed_loses_sight_of_their_own_jobs(site):
    job, api = site.submit(), signed_in(site.owner)
    signed_in(site.lead).delete(f"{MEMBERS}owner/")
    assert api.get(f"/api/v1/jobs/{job.pk}/").status_code == 404
    assert signed_in(site.teammate).get(f"/api/v1/jobs/{job.pk}/").json()["owner"] == "owner"


def test_changes_are_in_the_audit_log(site):
    signed_in(site.lead).patch(f"{MEMBERS}owner/", {"role": "viewer"})
    signed_in(site.lead).delete(f"{MEMBERS}owner/")
    signed_in(site.viewer).delete(f"{MEMBERS}viewer/")
    assert list(AuditEntry.objects.values_list("user__username", "action", "subject", "detail")) == [
        ("viewer", "member.leave", "viewer", ""),
        ("lead", "member.remove", "owner", ""),
        ("lead", "member.set_role", "owner", "member to viewer"),
    ]


@pytest.mark.parametrize("role", ['"boss"', '"\\ud800"', "null", "{}"])
def test_a_bad_role_is_refused(site, role):
    api = signed_in(site.lead)
    response = api.generic("PATCH", f"{MEMBERS}owner/", f'{{"role": {role}}}', "application/json")
    assert (response.status_code, list(response.json())) == (400, ["role"])


@pytest.mark.parametrize(
    "route",
    ["teams/%00/", "teams/%ff/", "teams/default/members/%00/", f"tokens/{10**30}/", f"invitations/{10**30}/"],
)
def test_odd_names_and_ids_are_not_found(site, route):
    assert signed_in(site.admin).delete(f"/api/v1/{route}").status_code == 404


def test_a_team_page_offers_only_what_the_role_allows(site):
    pages = {user: signed_in(user).get("/teams/default/") for user in (site.lead, site.viewer, site.outsider)}
    assert "Change role" in pages[site.lead].text
    assert "teammate" in pages[site.viewer].text
    assert not any(word in pages[site.viewer].text for word in ("Change role", "Open invitations"))
    assert pages[site.outsider].status_code == 404


def test_the_switcher_takes_only_own_teams_and_leads_only_to_own_pages(site, client):
    client.force_login(site.owner)
    assert client.post("/switch-team/", {"team": "other"}).status_code == 404
    assert client.post("/switch-team/", {"team": "default", "next": "/audit/?q=a"}).url == "/audit/?q=a"
    assert client.post("/switch-team/", {"team": "", "next": "//elsewhere.example/"}).url == "/"


def test_the_switcher_lets_go_of_a_team_that_the_user_has_left(site, client):
    membership = teams.add_member(site.admin, site.team, "outsider")
    client.force_login(site.outsider)
    client.post("/switch-team/", {"team": "default"})
    assert [team.name for team in client.get("/teams/").context["writable_teams"]] == ["default", "other"]
    teams.remove_member(site.outsider, membership)
    assert client.get("/audit/").context["team"] == "*"
