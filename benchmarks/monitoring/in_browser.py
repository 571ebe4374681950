"""What only a real browser can time."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.monitoring import own, writers
from benchmarks.monitoring.side_by_side import p95, reports
from benchmarks.report import Row, figure
from benchmarks.server import Server

_QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
# Notes when each step is first in the chart, in the frame after Plotly has drawn it.
_WATCH = """plot => {
    window.drawnAt = [];
    plot.on("plotly_afterplot", () => {
        const last = plot.data[0].x.at(-1);
        requestAnimationFrame(() => { while (drawnAt.length <= last) drawnAt.push(Date.now() / 1000); });
    });
}"""


@contextmanager
def _page(server: Server) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        page = browser.new_page(base_url=server.url, viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        page.goto(server.sign_in_link)
        yield page


def _wait_until(page: Page, condition: str, every_ms: int = 16) -> None:
    """Playwright's `wait_for_function` needs eval, which the content security policy forbids."""
    page.evaluate(f"""async () => {{
        const deadline = Date.now() + 120_000;
        while (!({condition})) {{
            if (Date.now() > deadline) throw new Error("Still false after two minutes");
            await new Promise((resolve) => setTimeout(resolve, {every_ms}));
        }}
    }}""")


def until_drawn(folder: Path) -> list[Row]:
    with Server(folder) as server, _page(server) as page:
        job_id = server.client.submit(own.writing("slow", "slow"))["id"]
        page.goto(f"/jobs/{job_id}/charts/")
        page.locator("#charts .js-plotly-plot").evaluate(_WATCH)
        _wait_until(page, f"drawnAt.length > {writers.SLOW_STEPS}", every_ms=1000)
        server.client.wait(job_id)
        drawn = zip(page.evaluate("drawnAt"), reports(server.log(job_id)), strict=True)
        delays = [at - each["called"] for at, each in drawn][1:]
    return [figure("Log call to drawn point in Chromium, p95", 1000 * p95(delays), "ms", under=200)]


def long_log(folder: Path) -> list[Row]:
    with Server(folder) as server, _page(server) as page:
        job_id = server.submit(f"yes '{'a line of the log ' * 5}' | head -c 1000000000; echo; echo the end")
        server.client.wait(int(job_id))
        began = time.perf_counter()
        page.goto(f"/jobs/{job_id}/logs/", wait_until="commit")
        _wait_until(page, "document.querySelector('#log')?.lastChild?.textContent.includes('the end')")
        return [
            figure(
                "A 1 GB log, from the address to its last line", 1000 * (time.perf_counter() - began), "ms"
            )
        ]
