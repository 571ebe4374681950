import tarfile

import pytest
from playwright.sync_api import expect

from tests.support.git import Repository
from tests.support.trees import write_tree

pytestmark = pytest.mark.full


def test_a_key_saved_on_the_page_lets_the_form_launch_a_private_repository(
    page, server, ssh_server, tmp_path
):
    commit = Repository(tmp_path / "repo").commit({"note": "from git\n"})
    page.goto("/connections/")
    page.get_by_role("button", name="New connection").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name", exact=True).fill("from-the-page")
    dialog.get_by_label("Kind").select_option("Git")
    dialog.get_by_label("URL prefix").fill(f"{ssh_server.url}{tmp_path}")
    expect(dialog.get_by_label("Password or token")).to_be_hidden()
    dialog.get_by_label("Private SSH key").fill(ssh_server.key)
    page.screenshot(path="/tmp/wt/code_shot1.png")
    dialog.get_by_role("button", name="Save connection").click()
    expect(page.get_by_text("Saved the connection from-the-page.")).to_be_visible()

    page.goto("/jobs/new/")
    page.get_by_label("Git repository").fill("ext::true")
    page.get_by_label("Command", exact=True).check()
    page.get_by_label("Run command").fill("cat note")
    page.get_by_label("Job name").fill("from-git")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("[id='about-code.repository']")).to_contain_text("run a program")
    page.screenshot(path="/tmp/wt/code_shot2.png", full_page=True)
    page.get_by_label("Git repository").fill(f"{ssh_server.url}{tmp_path}/repo")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.get_by_title(commit)).to_be_visible()
    job = server.wait(next(server.client.jobs())["id"])
    assert server.text(job["id"]).endswith("from git\n")
    page.screenshot(path="/tmp/wt/code_shot3.png")
    page.goto("/connections/")
    expect(page.get_by_role("row", name="from-the-page")).to_contain_text("host key SHA256:")


def test_a_job_with_an_uploaded_folder_is_downloaded_and_cloned(page, server, tmp_path):
    digest = server.client.push_code(write_tree(tmp_path, {"note": b"uploaded\n"}))["digest"]
    job = server.run("cat note", code={"upload": digest})
    page.goto(job["url"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Uploaded folder").click()
    with tarfile.open(download.value.path()) as archive:
        assert archive.getnames() == ["note"]
    page.get_by_role("link", name="Clone").click()
    expect(page.get_by_label("Use the uploaded folder")).to_be_checked()
    page.screenshot(path="/tmp/wt/code_shot4.png")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.get_by_role("link", name="Uploaded folder")).to_be_visible()
    clone = server.wait(next(server.client.jobs())["id"])
    assert clone["id"] != job["id"] and server.text(clone["id"]).endswith("uploaded\n")
