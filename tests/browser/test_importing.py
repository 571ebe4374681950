import re

from playwright.sync_api import expect


def test_a_pasted_command_fills_the_form_which_then_launches(page, server):
    page.goto("/jobs/new/")
    box, fill = page.get_by_label("Text to import"), page.get_by_role("button", name="Fill in the form")
    expect(box).to_be_hidden()
    posts = []
    page.on("request", lambda request: request.url.endswith("/import/") and posts.append(request))
    page.get_by_text("Import from NGC").click()
    page.get_by_label("Job name").fill("typed")
    box.fill("docker run -it a")
    fill.click()
    expect(page.get_by_text("No job was found.")).to_be_visible()
    expect(box).to_have_value("docker run -it a")
    expect(page.get_by_label("Job name")).to_have_value("typed")
    expect(page.locator("#spec-import .error code").first).to_have_text("ngc batch run")

    box.fill("$ ngc batch run -n pasted -in cpu.2 \\\n  --order 3 --env-var WHO:<NAME> -c 'echo hi $WHO'")
    fill.click()
    expect(page.locator("#spec-import .notice")).to_contain_text('Left out "--order 3"')
    expect(page.locator("#spec-import .notice")).to_contain_text("<NAME>")
    expect(page.get_by_label("Job name")).to_have_value("pasted")
    assert len(posts) == 2
    page.get_by_role("button", name="Launch", exact=True).click()
    page.wait_for_url(re.compile(r"/jobs/\d+/"))
    job = server.wait(int(re.search(r"/jobs/(\d+)/", page.url)[1]))
    assert job["spec"]["instance"] == "cpu.2" and "hi <NAME>" in server.text(job["id"])
