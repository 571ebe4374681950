"""Look at a page as it is in light and dark, wide and on a phone, with each of its tabs and dialogs."""

import os
import re
from pathlib import Path

from axe_playwright_python.base import AXE_SCRIPT

from tests.support.waiting import wait_for

SIZES = {"wide": {"width": 1400, "height": 900}, "phone": {"width": 360, "height": 700}}
TALLEST_SCREENSHOT = 8000
# Colours are the same at any size, and the layout is the same in either theme, so few rules need repeating.
RULES = {
    ("wide", "light"): {
        "rules": {"region": {"enabled": False}}
    },  # all but this, which is slow and not serious
    ("wide", "dark"): {"runOnly": ["color-contrast", "link-in-text-block"]},
    ("phone", "dark"): {"runOnly": ["scrollable-region-focusable", "button-name", "link-name", "label"]},
    ("phone", "light"): None,
}

IS_SETTLED = """async () => {
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
    const undrawn = [...document.querySelectorAll(".plot:not([data-instead])")].filter((plot) => {
        const { top, bottom, width } = plot.getBoundingClientRect();
        return width && bottom > 0 && top < innerHeight && plot.layout?.width !== plot.clientWidth;
    });
    return !undrawn.length && !document.querySelector(".htmx-request, .htmx-settling");
}"""
# Those inside a panel come first, while it is still shown.
OTHER_TABS = """[...document.querySelectorAll('[role="tab"][aria-selected="false"]')]
    .sort((a, b) => !a.closest('[role="tabpanel"]') - !b.closest('[role="tabpanel"]'))
    .map((tab) => [tab.id, tab.getAttribute("aria-controls")])"""
OPEN = """dialog => {
    const opener = document.querySelector(`[data-opens="${dialog.id}"]`);
    opener ? opener.click() : dialog.showModal();
}"""
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll("dialog[open]")]
    .filter((box) => box.scrollWidth > box.clientWidth)
    .map((box) => `${box.localName} scrolls sideways, by ${box.scrollWidth - box.clientWidth} px`)"""
VIOLATIONS = """async ([part, rules]) => {
    const { violations } = await axe.run(part, { resultTypes: ["violations"], preload: false, ...rules });
    return violations
        .filter(({ impact }) => ["serious", "critical"].includes(impact))
        .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.target}: ${node.failureSummary}`));
}"""


class Inspector:
    """Gathers `faults`. With RUNYARD_TEST_SCREENSHOTS set to a folder, it saves there all that it sees."""

    def __init__(self, page):
        self.page, self.label = page, ""
        self.faults, self._errors, self._dialogs_seen = [], [], set()
        self._screenshots = os.environ.get("RUNYARD_TEST_SCREENSHOTS")
        # Leaving a page cuts its requests off, and what it says to that is no fault of the next.
        page.add_init_script("console.clear()")
        page.on("console", self._hear)

    def visit(self, path, status=200, tabs=True):
        name = f"{self.label}." + (re.sub(r"\W+", "-", path[:60]).strip("-") or "dashboard")
        assert self.page.goto(path).status == status, path
        self.page.evaluate(AXE_SCRIPT)
        others = self.page.evaluate(OTHER_TABS) if tabs else []
        self.look(name, "html")
        for dialog in self.page.locator("dialog").all():
            self._look_at_dialog(name, dialog)
        for tab, panel in others:
            self.page.locator(f"#{tab}").dispatch_event("click")
            self.look(f"{name}-{tab}", f"#{panel}")
        own_status = f"the server responded with a status of {status}"
        self.faults += [f"{name}: console: {text}" for text in self._errors if own_status not in text]

    def look(self, name, part):
        self._settle()
        self.page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        for (size, theme), rules in RULES.items():
            if not rules and not self._screenshots:
                continue
            self._show(size, theme)
            # A live page may be redrawn under axe's hands. A real fault is still there afterwards.
            if rules and self._faults(part, rules):
                self.faults += [f"{name}, {size}, {theme}: {fault}" for fault in self._faults(part, rules)]
            if self._screenshots:
                self._photograph(f"{name}.{size}.{theme}.png", SIZES[size])
        self._show("wide", "light")

    def _show(self, size, theme):
        if self.page.viewport_size != SIZES[size]:
            self.page.set_viewport_size(SIZES[size])
        self.page.emulate_media(color_scheme=theme)

    def _look_at_dialog(self, name, dialog):
        """Rows have a dialog each, and pages share some. One of a kind will do."""
        dialog_id = dialog.get_attribute("id")
        fields = dialog.locator("[name]").evaluate_all("all => all.map((each) => each.name)")
        kind = re.sub(r"\d+", "", dialog_id), *fields
        if kind in self._dialogs_seen:
            return
        self._dialogs_seen.add(kind)
        if dialog_id == "moment":  # it is about a point of a chart
            self._settle()
            self.page.locator(".plot .nsewdrag").first.click(force=True)
            dialog.locator(".line").first.wait_for()
        else:
            dialog.evaluate(OPEN)
        self.look(f"{name}-dialog-{dialog_id}", f"#{dialog_id}")
        dialog.evaluate("dialog => dialog.close()")

    def _faults(self, part, rules):
        return self.page.evaluate(TOO_WIDE) + self.page.evaluate(VIOLATIONS, [part, rules])

    def _settle(self):
        wait_for(lambda: self.page.evaluate(IS_SETTLED))

    def _photograph(self, file, size):
        """A chart draws only on screen, so the window is made as tall as the page."""
        if not self.page.locator("dialog[open]").count():
            height = self.page.evaluate("document.documentElement.scrollHeight")
            self.page.set_viewport_size(size | {"height": min(height, TALLEST_SCREENSHOT)})
        self._settle()
        self.page.screenshot(path=Path(self._screenshots, file))

    def _hear(self, message):
        if message.type == "clear":
            self._errors.clear()
        elif message.type == "error":
            self._errors.append(message.text)


def faults_of(page, name):
    """Of a page as it stands, in a state that takes too long to set up for the tour of every page."""
    inspector = Inspector(page)
    page.evaluate(AXE_SCRIPT)
    inspector.look(name, "html")
    return inspector.faults
