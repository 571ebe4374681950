import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import charts
from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full

PREAMBLE = """
import os, time
from runyard import track
def until(name):
    while not os.path.exists(name):
        time.sleep(0.02)
"""


def submit(server, source, flags="", **spec):
    return server.submit(f'python -c "$SOURCE" {flags}', env={"SOURCE": PREAMBLE + source}, **spec)


def drawn(page, title="loss"):
    return {trace["name"]: trace for trace in charts.traces(page, "charts", title)}


def steps(page, title="loss"):
    return wait_for(lambda: drawn(page, title))["value"]["x"]


def test_zooming_fetches_every_point_for_all_charts_and_has_an_address(page, server):
    job = submit(
        server, "for n in range(100_000): track.log({'loss': 9 if n == 50_500 else n % 7, 'other': n % 5}, n)"
    )
    server.wait(job)
    page.goto(f"/jobs/{job}/charts/")
    assert len(steps(page)) <= 2000
    x, y = charts.pixel(page, "loss", 50_500)
    page.mouse.click(x + 1, y - 85)
    page.get_by_role("dialog", name="loss 9 at step 50,500").get_by_role("button", name="Close").click()
    for first, last in [(45_000, 55_000), (50_000, 51_000)]:
        assert max(charts.values(page, "charts", "loss")) == 9
        charts.drag(page, "loss", first, last)
        wait_for(lambda first=first: steps(page)[0] > first * 0.99 and len(steps(page)) > 900)

    def is_whole(title):
        found = steps(page, title)
        return found == list(range(found[0], found[-1] + 1)) and 50_500 in found

    wait_for(lambda: is_whole("loss") and is_whole("other"))
    page.reload()
    wait_for(lambda: is_whole("loss"))
    page.mouse.dblclick(*charts.pixel(page, "loss", 50_500))
    wait_for(lambda: steps(page, "other")[-1] == 99_999)
    assert page.url.endswith("/charts/")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_smoothing_axes_texts_progress_and_exports(page, server):
    source = """
for n in range(1, 41): track.log({'train/loss': 1 + n % 2, 'train/tokens': 100 * n, 'eval/f1': 1}, n)
track.text('sample', '<i>words</i>', 40)
track.progress(40, 80)
until('never')
"""
    page.goto(f"/jobs/{submit(server, source)}/charts/")
    expect(page.locator("#metric-charts summary")).to_have_text(["train 2", "eval 1"])
    expect(page.locator("#texts td")).to_have_text(["40", "sample", "<i>words</i>"])
    expect(page.locator("#progress")).to_contain_text("Step 40 of 80 · 50%")
    page.get_by_label("Smoothing").fill("0.9")
    page.get_by_label("Log scale").check()
    page.get_by_label("X axis").select_option("tokens")
    page.reload()
    lines = wait_for(lambda: drawn(page, "train/loss"))
    assert (lines["value"]["x"], lines["value"]["y"]) == (list(range(100, 4001, 100)), [2, 1] * 20)
    assert (lines["smoothed"]["y"][0], lines["smoothed"]["y"][-1]) == pytest.approx((2, 1.5), abs=0.05)
    assert charts.plot(page, "charts", "train/loss").evaluate("plot => plot.layout.yaxis.type") == "log"
    page.get_by_role("tab", name="Logs").click()
    page.get_by_role("tab", name="Charts").click()
    page.get_by_label("Log scale").uncheck()
    page.evaluate("history.go(-2)")
    expect(page.get_by_label("Log scale")).to_be_checked()
    steps(page, "train/loss")
    for kind, opening in [("PNG", b"\x89PNG"), ("CSV", "\ufeffjob,name".encode())]:
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Download train/loss as {kind}").click()
        assert Path(download.value.path()).read_bytes().startswith(opening)


def test_a_restart_replaces_the_tail_of_an_open_chart_and_is_marked(page, server):
    source = """
for n in range(151): track.log({'loss': 1}, n)
open('model.pt', 'w').close(); track.checkpoint('model.pt', 100)
until('go')
for n in range(101, 121): track.log({'loss': 2}, n)
until('never')
"""
    page.goto(f"/jobs/{(job := submit(server, source))}/charts/")
    wait_for(lambda: len(steps(page)) == 151)
    (server.results(job) / "go").touch()
    wait_for(lambda: charts.values(page, "charts", "loss") == [1] * 101 + [2] * 20)
    page.get_by_label("Before restarts").check()
    assert wait_for(lambda: drawn(page).get("before the restart"))["x"] == list(range(101, 151))
    assert (drawn(page)["checkpoints"]["x"], drawn(page)["restarts"]["x"]) == ([100], [101])


def test_a_point_leads_to_the_log_and_telemetry_of_its_moment(page, server):
    source = """
for n in range(10):
    print('filler\\n' * 200, end=''); time.sleep(0.3)
    print('reached', n); track.log({'loss': n}, n); time.sleep(0.3)
"""
    server.wait(job := submit(server, source))
    page.goto(f"/jobs/{job}/charts/")
    steps(page)
    page.mouse.move(*charts.pixel(page, "loss", 3))
    expect(page.locator("#charts .hoverlayer")).to_contain_text("3")
    page.mouse.click(*charts.pixel(page, "loss", 3))
    moment = page.get_by_role("dialog", name="loss 3 at step 3")
    expect(moment.locator("[aria-current]")).to_have_text("reached 3")
    expect(moment.locator(".tile", has_text="Memory")).to_contain_text("MiB")
    moment.get_by_role("link", name="Open in Logs").click()
    expect(page.locator("#log [aria-current]")).to_have_text("reached 3")
    expect(page.locator("#log [aria-current]")).to_be_in_viewport()


def test_jobs_chosen_in_the_list_are_compared_live_at_an_address(sign_in, server):
    page, markup = sign_in(server), "<a href='/'>b</a>"
    source = "track.log({'loss': 3}, 0); until('go'); track.log({'loss': 0.25}, 1); until('never')"
    first, second = (
        submit(server, source, "--lr 1 --seed 0"),
        submit(server, source, "--lr 2 --seed 0", name=markup),
    )
    page.goto("/jobs/")
    page.get_by_label(f"Compare job {first}", exact=True).check()
    server.run("true", name="refreshes-the-list")
    expect(page.locator("#listing")).to_contain_text("refreshes-the-list")
    page.get_by_label(f"Compare job {second}", exact=True).check()
    page.get_by_role("link", name="Compare 2").click()
    assert page.url.endswith(f"/jobs/compare/?jobs={first},{second}")

    page = sign_in(server)
    page.goto(f"/jobs/compare/?jobs={first},{second}")
    expect(page.locator("#parameters th[scope]")).to_have_text(["command", "lr"])
    wait_for(lambda: [line["y"] for line in drawn(page).values()] == [[3], [3]])
    (server.results(second) / "go").touch()
    wait_for(lambda: [line["y"] for line in drawn(page).values()] == [[3], [3, 0.25]])
    expect(page.locator("#scores .best")).to_have_text(["best 0.25"])
    page.mouse.move(*charts.pixel(page, "loss", 0.01))
    expect(page.locator("#charts .hoverlayer")).to_contain_text(markup)
    assert page.locator("#charts svg a").count() == 0


def test_after_a_reconnect_a_chart_and_a_log_have_no_gap_and_no_repeat(sign_in, tmp_path):
    source = """
for n in range(900):
    if n in (300, 600): until(str(n))
    print('line', n); track.log({'loss': n}, n); time.sleep(0.002)
until('never')
"""
    with Server(tmp_path / "home") as server:
        job, page, log = submit(server, source), sign_in(server), sign_in(server)
        page.goto(f"/jobs/{job}/charts/")
        log.goto(f"/jobs/{job}/logs/")
        wait_for(lambda: len(steps(page)) == 300)
        expect(log.locator("#log .line")).to_have_count(300)
        server.stop(signal.SIGKILL)
        (server.results(job) / "300").touch()
        expect(page.locator("#offline")).to_be_visible()
        server.start()
        (server.results(job) / "600").touch()
        wait_for(lambda: steps(page)[-1] == 899)
        assert steps(page) == list(range(900))
        expect(log.locator("#log .line")).to_have_text([f"line {n}" for n in range(900)])


def test_a_drawn_chart_follows_the_systems_theme(page, server):
    job = submit(server, "for n in range(5): track.log({'loss': n}, n)")
    server.wait(job)
    page.goto(f"/jobs/{job}/charts/")
    steps(page)
    card = page.locator("[data-chart=loss]:visible")
    colours = (
        "card => [getComputedStyle(card).backgroundColor, card.querySelector('.plot').layout.paper_bgcolor]"
    )
    seen = set()
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        seen.update(wait_for(lambda: len(both := set(card.evaluate(colours))) == 1 and both - seen))
    assert len(seen) == 2
