import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.full


def test_a_sweep_from_the_form_opens_in_compare(page, server):
    page.goto("/jobs/new/")
    page.get_by_role("radio", name="Command", exact=True).check()
    page.locator("#field-command").fill('echo "{\\"step\\": 1, \\"score\\": $WIDTH}" >> $RUNYARD_METRICS')
    page.get_by_text("Try several values").click()
    page.get_by_label("Values", exact=True).fill("WIDTH=11,22,33")
    page.get_by_label("Jobs at once").fill("2")
    page.get_by_label("Job name").fill("widths")
    expect(page.locator("#preview-command")).to_contain_text("--sweep WIDTH=11,22,33")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator(".tile")).to_have_text([re.compile("Succeeded3 of 3")])
    expect(page.locator("td.code")).to_have_text(["11", "22", "33"])
    expect(page.get_by_role("button", name="Kill all")).to_have_count(0)
    page.get_by_role("link", name="Compare all").click()
    expect(page.get_by_role("row").filter(has_text="score")).to_contain_text(
        re.compile(r"11[\s\S]*22[\s\S]*33")
    )


def test_a_waiting_job_says_where_it_stands_and_its_log_goes_on_after_preemption(page, server):
    blocker = server.submit("sleep 600", instance="cpu.2", max_runtime="3h")
    job_id = server.submit(
        "echo this is attempt $RUNYARD_ATTEMPT; sleep 600", instance="cpu.4", preempt="resumable"
    )
    page.goto(f"/jobs/{job_id}/logs/")
    expect(page.locator("#standing")).to_contain_text(
        re.compile(r"Place 1 of 1\.\s+Estimated start: in about [23]\shours")
    )
    expect(page.locator("#standing")).to_contain_text("On cpu.2 it would start now.")
    server.client.kill(blocker)
    expect(page.locator("#log")).to_contain_text("this is attempt 1")
    page.get_by_role("button", name="Preempt").click()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#log")).to_contain_text("this is attempt 2")
    expect(page.locator("#log")).not_to_contain_text("this is attempt 1")
    page.locator("#log-controls").get_by_label("Replica").select_option("attempt=1&replica=0")
    expect(page.locator("#log")).to_contain_text("this is attempt 1")
