from playwright.sync_api import expect


def test_the_panel_follows_the_form_and_never_stands_in_the_way(page):
    page.goto("/jobs/new/")
    missing = page.locator('#preflight [data-check="script_missing"]')
    launch = page.get_by_role("button", name="Launch", exact=True)
    page.get_by_label("Command", exact=True).check()
    expect(page.locator("#preflight")).to_contain_text("Waits until the form is complete")

    held = []
    page.route("**/preflight/", lambda route: held.append(route), times=1)
    with page.expect_request("**/preflight/"):
        page.get_by_label("Run command").fill("python nope.py --font /usr/a.txt")
    launch.hover()
    place = launch.bounding_box()
    held[0].continue_()
    expect(missing).to_contain_text('"/results/nope.py" does not exist')
    assert abs(launch.bounding_box()["y"] - place["y"]) <= 1

    page.get_by_text("1 not checked").click()
    expect(page.get_by_text("node's own files")).to_be_visible()
    page.get_by_label("Run command").fill("true")
    expect(missing).to_have_count(0)
    page.get_by_label("Run command").fill("python nope.py")
    page.get_by_label("Job name").fill("warned")
    expect(missing).to_be_visible()
    launch.click()
    expect(page.locator("#job-state")).to_contain_text("failed")
