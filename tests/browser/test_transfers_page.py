import pytest
from playwright.sync_api import expect

from tests.support.file_server import FileServer, zipped
from tests.support.server import Server

pytestmark = pytest.mark.full


def test_an_import_is_followed_cancelled_and_retried_without_a_reload(sign_in, tmp_path):
    env = {"RUNYARD_IMPORT_ALLOW": "127.0.0.1", "no_proxy": "127.0.0.1"}
    with Server(tmp_path / "home", env=env) as server, FileServer() as web:
        page, listing = sign_in(server), sign_in(server)
        listing.goto("/transfers/")
        expect(listing.get_by_text("No transfers yet")).to_be_visible()

        page.goto("/transfers/")
        page.get_by_role("button", name="Import from a URL").click()
        page.get_by_label("URL", exact=True).fill("ftp://files.test/a")
        page.get_by_label("Dataset", exact=True).fill("fruit")
        page.get_by_role("button", name="Import", exact=True).click()
        expect(page.get_by_text("Give a URL that starts with")).to_be_visible()
        page.get_by_label("URL", exact=True).fill(web.put("/a.zip", zipped({"apples.txt": b"a"}), stall=50))
        page.get_by_role("button", name="Import", exact=True).click()
        for each in (page, listing):
            expect(each.get_by_role("progressbar")).to_have_attribute("value", "50")

        page.get_by_role("button", name="Cancel transfer").click()
        expect(listing.locator(".state")).to_have_text("cancelled")
        page.get_by_role("button", name="Retry").click()
        expect(page.locator(".state")).to_have_text("queued")
        web.go_on.set()
        page.get_by_role("link", name="Open the dataset").click()
        expect(page.get_by_text("apples.txt").first).to_be_visible()
        expect(listing.get_by_role("link", name="fruit:1")).to_be_visible()
