import pytest
from playwright.sync_api import expect

from runyard import Client
from tests.support.people import PASSWORD, unique

pytestmark = pytest.mark.full


def test_an_admin_invites_and_a_newcomer_joins_and_makes_a_token(page, server):
    team, name = unique("team"), unique("user")
    page.get_by_role("link", name="Teams").click()
    page.get_by_role("button", name="Create team").click()
    page.get_by_label("Name").fill(team)
    page.get_by_role("button", name="Create", exact=True).click()
    page.get_by_role("button", name="Invite").click()
    page.get_by_role("dialog").get_by_label("Role").select_option("viewer")
    page.get_by_role("button", name="Create link").click()
    page.get_by_role("button", name="Copy").click()
    link = page.evaluate("navigator.clipboard.readText()")
    page.get_by_role("button", name="Done").click()
    expect(page.get_by_role("cell", name="0 of 1")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()

    page.goto(link)
    page.get_by_label("Choose a username").fill(name)
    page.get_by_label("Choose a password").fill(PASSWORD)
    page.get_by_label("Password again").fill(PASSWORD)
    page.get_by_role("button", name="Create account and join").click()
    expect(page.get_by_role("row", name=name)).to_contain_text("viewer")

    page.get_by_role("link", name=name).click()
    page.get_by_role("button", name="Create token").click()
    page.get_by_label("Name").fill("laptop")
    page.get_by_role("button", name="Create", exact=True).click()
    shown = page.get_by_role("dialog").get_by_text("ry_")
    with Client(server.url, shown.text_content()) as client:
        assert client.me()["teams"] == [{"name": team, "role": "viewer"}]
        with page.expect_event("load"):
            page.get_by_role("button", name="Done").click()
        assert "ry_" not in page.content()
        page.get_by_role("button", name="Revoke laptop").click()
        expect(page.get_by_text("Revoked the token.")).to_be_visible()
        assert client._http.get("me/").status_code == 401


def test_the_switcher_waits_for_enter_but_not_after_a_pick(page, server):
    team = server.client.create_team(unique("team"))["name"]
    page.goto("/audit/")
    switcher, filtered = page.get_by_label("Show team"), page.get_by_label("Team", exact=True)
    switcher.press("ArrowDown")
    expect(page.get_by_role("button", name="Show")).to_be_visible()
    switcher.press("End")
    switcher.press("Enter")
    expect(filtered).to_have_value(team)
    expect(page.get_by_role("row")).to_have_count(2)
    page.wait_for_load_state()
    switcher.select_option("default")
    expect(filtered).to_have_value("default")
