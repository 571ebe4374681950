import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.full


def test_a_secret_is_saved_replaced_used_and_deleted(page, server):
    page.goto("/secrets/")
    page.get_by_role("button", name="New secret").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill("from-page")
    dialog.get_by_label("Value").fill("first-value")
    dialog.get_by_label("For").select_option("Team default")
    dialog.get_by_role("button", name="Save secret").click()
    page.get_by_role("button", name="Replace from-page").click()
    dialog.get_by_label("New value").fill("x\ny")
    dialog.get_by_role("button", name="Replace value").click()
    expect(page.get_by_text("Replaced the value of from-page")).to_be_visible()
    page.get_by_role("button", name="Rotate key").click()
    expect(page.get_by_text("encrypted with a new key")).to_be_visible()

    job = server.run('printf %s "$KEY" | od -An -tx1', secrets={"KEY": "from-page"})
    assert server.text(job["id"]) == " 78 0a 79\n"
    page.get_by_role("button", name="Delete from-page").click()
    expect(page.get_by_text("Deleted the secret from-page")).to_be_visible()
    assert "from-page" not in [secret["name"] for secret in server.client.secrets()]


def test_a_connection_asks_for_its_credentials_again_when_it_moves(page, server):
    page.goto("/connections/")
    page.get_by_role("button", name="New connection").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Endpoint").fill("https://left-behind.example")
    dialog.get_by_label("Kind").select_option("Git")
    dialog.get_by_label("Name", exact=True).fill("from-page")
    dialog.get_by_label("URL prefix").fill("https://a.example/<b>")
    dialog.get_by_label("Password or token").fill("first-token")
    dialog.get_by_role("button", name="Save connection").click()
    expect(page.get_by_role("cell", name="https://a.example/<b>")).to_be_visible()

    page.get_by_role("button", name="Edit from-page").click()
    dialog.get_by_label("URL prefix").fill("https://b.example")
    dialog.get_by_role("button", name="Save changes").click()
    expect(dialog.get_by_text("Give the credentials again")).to_be_visible()
    dialog.get_by_label("Password or token").fill("second-token")
    dialog.get_by_role("button", name="Save changes").click()
    expect(page.get_by_role("cell", name="https://b.example")).to_be_visible()
    page.get_by_role("button", name="Delete from-page").click()
    expect(page.get_by_text("Deleted the connection from-page")).to_be_visible()
