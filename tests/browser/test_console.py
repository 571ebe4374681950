import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.server import Server
from tests.support.waiting import wait_for


@pytest.mark.full
def test_an_admin_runs_the_server_from_the_console(browser, sign_in, tmp_path):
    with Server(tmp_path / "home", "--cpus", "4") as server:
        page = sign_in(server)
        tabs, dialog = page.get_by_role("navigation", name="Admin"), page.get_by_role("dialog")

        def row(text):
            return page.get_by_role("row").filter(has_text=text)

        page.get_by_role("link", name="Admin", exact=True).click()
        row("server admin").get_by_role("button", name="Deactivate").click()
        expect(page.get_by_role("alert")).to_contain_text("last active server admin")
        page.get_by_role("button", name="Create user").click()
        dialog.get_by_label("Username").fill("newcomer")
        dialog.get_by_role("button", name="Create").click()
        expect(dialog).to_contain_text("Sign-in link for newcomer")
        with closing(browser.new_context()) as elsewhere:
            elsewhere.request.get(dialog.locator("pre").inner_text())
            assert elsewhere.request.get(f"{server.url}/api/v1/jobs/").status == 200
            with page.expect_navigation():
                dialog.get_by_role("button", name="Done").click()
            row("newcomer").get_by_role("button", name="Deactivate").click()
            expect(row("newcomer")).to_contain_text("deactivated")
            assert elsewhere.request.get(f"{server.url}/api/v1/jobs/").status == 401

        tabs.get_by_role("link", name="Clusters").click()
        page.get_by_role("button", name="Add a type").click()
        dialog.get_by_label("Name").fill("trio")
        dialog.get_by_label("CPUs").fill("30")
        dialog.get_by_label("Memory").fill("1GiB")
        dialog.get_by_role("button", name="Add").click()
        expect(dialog).to_contain_text("the largest has 4 CPUs")
        dialog.get_by_label("CPUs").fill("3")
        dialog.get_by_role("button", name="Add").click()
        expect(row("trio")).to_contain_text("1.0 GiB")
        job = server.submit("head -c 3145728 /dev/urandom > big; echo full; sleep 600", instance="trio")
        expect(page.locator(".nodes")).to_contain_text("3 of 4")
        server.wait_for_text(job, "full")
        server.end_all_jobs()

        tabs.get_by_role("link", name="Storage").click()
        page.get_by_role("button", name="Measure now").click()
        expect(row("default")).to_contain_text("3.0 MiB")

        tabs.get_by_role("link", name="Usage").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        assert ",default,admin,0.0000," in download.value.path().read_text()

        with closing(sqlite3.connect(server.home / "runyard.sqlite3", timeout=60)) as database, database:
            database.execute("UPDATE runs_job SET ended_at = datetime('now', '-40 days')")
        tabs.get_by_role("link", name="Retention").click()
        page.get_by_label("Rule for").select_option("default")
        page.get_by_label("Days", exact=True).fill("30")
        page.get_by_role("button", name="Preview").click()
        expect(page.get_by_role("region", name="Preview")).to_contain_text("results of 1 job 3.0 MiB")
        assert (server.results(job) / "big").exists()
        page.get_by_role("button", name="Save 30 days for default").click()
        expect(page.get_by_text("Saved the rule.")).to_be_visible()
        wait_for(lambda: not server.results(job).exists())

        tabs.get_by_role("link", name="Teams").click()
        expect(row("default")).to_contain_text("30 days")
