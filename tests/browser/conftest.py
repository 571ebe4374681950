import json

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import needs

expect.set_options(timeout=60_000)

# What a job serves has its own origin and its own policy.
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) => {
    if (location.origin === %s) reportError(new Error(`${event.effectiveDirective}: ${event.blockedURI}`));
})"""


# Per module: while Playwright is open, this thread has an event loop, in which Django refuses to query.
@pytest.fixture(scope="module")
def browser():
    chromium = needs.program("chromium", "chromium-browser", "google-chrome")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--disable-sync",
    ]
    wildcard_dns = ["--no-proxy-server", "--host-resolver-rules=MAP *.example.com 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet + wildcard_dns)


@pytest.fixture
def sign_in(browser):
    """Opens a server's dashboard. A script error or a blocked script or load fails the test."""
    contexts, errors = [], []

    def sign_in(server, **options):
        options = {"viewport": {"width": 1400, "height": 900}} | options
        contexts.append(
            browser.new_context(
                base_url=server.url, permissions=["clipboard-read", "clipboard-write"], **options
            )
        )
        page = contexts[-1].new_page()
        page.add_init_script(REPORT_VIOLATIONS % json.dumps(server.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(server.sign_in_link())
        return page

    yield sign_in
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page(sign_in, server):
    return sign_in(server)
