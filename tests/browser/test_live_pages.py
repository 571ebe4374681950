import json
import signal

import pytest
from playwright.sync_api import expect

from tests.support import charts
from tests.support.server import Server
from tests.support.waiting import wait_for


def logging(*records):
    return "".join(f"echo '{json.dumps(record)}' >> $RUNYARD_METRICS\n" for record in records)


def test_the_dashboard_and_the_list_follow_jobs(page, server):
    server.submit("sleep 600", name="holds-all", instance="cpu.4")
    waiting = server.submit("true", name="waits")
    expect(page.locator("#queued-tile b")).to_have_text("1")
    expect(page.get_by_role("row", name="holds-all")).to_contain_text("running")

    page.goto("/jobs/")
    page.get_by_label("Search by name").fill("waits")
    expect(page.locator("#listing tbody tr")).to_have_count(1)
    assert page.url.endswith("/jobs/?q=waits")
    server.client.kill(waiting)
    expect(page.locator("#listing tbody tr")).to_contain_text("killed")


def test_an_empty_charts_tab_says_why_as_the_job_moves_on(page, server):
    blocker = server.submit("sleep 600", instance="cpu.4")
    job = server.submit("true", instance="cpu.4")
    page.goto(f"/jobs/{job}/charts/")
    expect(page.get_by_role("tabpanel").get_by_role("heading")).to_have_text("This job has not started")
    server.client.kill(blocker)
    expect(page.get_by_role("tabpanel").get_by_role("heading")).to_have_text("This job reported no metrics")


def test_on_a_phone_the_navigation_opens_from_a_button(sign_in, server):
    page = sign_in(server, viewport={"width": 360, "height": 700})
    datasets = page.get_by_role("navigation", name="Main").get_by_role("link", name="Datasets")
    expect(datasets).to_be_hidden()
    page.get_by_role("button", name="Menu").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    datasets.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Datasets")


def test_kill_and_clone(page, server):
    job = server.submit(
        "echo up; sleep 600", env={"A": "no"}, labels=["x"], instance="cpu.2", cluster="local"
    )
    page.goto(f"/jobs/{job}/")
    expect(page.locator("#log-tail")).to_have_text("up")
    page.get_by_role("button", name="Kill").click()
    expect(page.locator("#job-state")).to_contain_text("killed")
    expect(page.locator(".history .state")).to_have_text(
        ["queued", "starting", "running", "stopping", "killed"]
    )
    page.get_by_role("link", name="Clone").click()
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#job-state")).to_have_text("running")
    team = {"team": "default"}  # the form names it once the user has several
    assert team | server.client.job(job + 1)["spec"] == team | server.client.job(job)["spec"]


def test_non_finite_values_are_marked_on_the_chart(page, server):
    values = [1, "NaN", "Infinity", "-Infinity", 0.5]
    job = server.run(logging(*({"step": step, "loss": value} for step, value in enumerate(values))))
    page.goto(f"/jobs/{job['id']}/charts/")
    line, marks = wait_for(lambda: charts.traces(page, "charts", "loss"))
    assert line["y"] == [1, None, None, None, 0.5]
    assert (marks["x"], marks["text"]) == ([1, 2, 3], ["NaN", "Infinity", "-Infinity"])
    expect(page.locator("#charts .textpoint")).to_have_text(["NaN", "Infinity", "-Infinity"])


def test_a_long_live_series_stays_bounded_and_keeps_its_spike(page, server):
    source = "from runyard import track\nfor n in range(60000): track.log({'loss': 9 if n == 777 else 1}, n)"
    job = server.submit('until [ -e go ]; do sleep 0.05; done; python -c "$SOURCE"', env={"SOURCE": source})
    page.goto(f"/jobs/{job}/charts/")
    expect(page.locator("#hardware-charts .chart").first).to_be_attached()
    (server.results(job) / "go").touch()
    wait_for(lambda: [trace["x"][-1] for trace in charts.traces(page, "charts", "loss")] == [59999])
    drawn = charts.values(page, "charts", "loss")
    assert (len(drawn) <= 12000, max(drawn)) == (True, 9)


def test_markup_from_a_job_stays_text(page, server):
    markup = "<img src=x onerror=window.ran=1>"
    job = server.run(
        logging({markup: 1}) + f"echo '{markup}'; touch '{markup}'", name=markup, labels=[markup]
    )
    page.goto(f"/jobs/{job['id']}/")
    for tab in ("Charts", "Logs", "Results", "Overview"):
        page.get_by_role("tab", name=tab).click()
        expect(page.get_by_role("tabpanel")).to_contain_text(markup)
    assert page.locator("main img").count() == 0


def test_a_progress_bar_is_one_line_that_updates(page, server):
    job = server.submit(
        "echo before; printf '\\r10%%'; until [ -e go ]; do sleep 0.05; done; printf '\\r99%%'; sleep 600"
    )
    page.goto(f"/jobs/{job}/logs/")
    expect(page.locator("#log")).to_have_text("before 10%")
    (server.results(job) / "go").touch()
    expect(page.locator("#log")).to_have_text("before 99%")


def test_tabs_and_folders_have_addresses_and_keys(page, server):
    job = server.run("mkdir 'a b'; echo x > 'a b/inner.txt'")["id"]
    page.goto(f"/jobs/{job}/")
    page.get_by_role("tab", name="Overview").press("ArrowLeft")
    page.get_by_role("link", name="a b", exact=True).click()
    expect(page.get_by_role("link", name="inner.txt", exact=True)).to_be_visible()
    page.reload()
    expect(page.get_by_role("link", name="inner.txt", exact=True)).to_be_visible()
    page.go_back()
    expect(page.get_by_role("link", name="Download all")).to_be_visible()


@pytest.mark.full
def test_an_open_page_catches_up_after_the_server_was_killed(sign_in, tmp_path):
    with Server(tmp_path / "home") as server:
        first, second = (f"echo {n}\n" + logging({"loss": n}) for n in (1, 2))
        job = server.submit(f"{first}until [ -e go ]; do sleep 0.05; done\n{second}")
        page = sign_in(server)
        page.goto(f"/jobs/{job}/")
        assert charts.values(page, "headline", "loss") == [1]
        server.stop(signal.SIGKILL)
        expect(page.locator("#offline")).to_be_visible()
        (server.results(job) / "go").touch()
        server.start()
        expect(page.locator("#job-state")).to_have_text("succeeded")
        expect(page.locator("#offline")).to_be_hidden()
        expect(page.locator("#log-tail")).to_have_text("1 2")
        wait_for(lambda: charts.values(page, "headline", "loss") == [1, 2])
