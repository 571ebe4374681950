"""A job's page says why it failed, hangs or diverged."""

import pytest
from playwright.sync_api import expect

from tests.browser.inspection import faults_of
from tests.support import charts, scripts
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full

TYPO = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--epochs")
print("epochs:", parser.parse_args().epochs)
"""
DIVERGES = """
from runyard import track
for step in range(11 if "RUNYARD_RESUME_FROM" in os.environ else 1, 31):
    track.log({"loss": float("nan") if step > 20 and track.lr_scale() == 1 else 1 / step}, step)
    if step == 10:
        os.mkdir("/results/checkpoint-10")
        track.checkpoint("/results/checkpoint-10", step)
"""


def test_a_failure_is_explained_and_one_button_mends_it(page, server, tmp_path):
    job_id = scripts.submit(server, tmp_path, TYPO, command="python train.py --epocks '<i>3</i>'")
    page.goto(f"/jobs/{job_id}/")
    expect(page.locator("#job-failure")).to_contain_text("unrecognized arguments: --epocks <i>3</i>")
    expect(page.locator("#time-spent")).to_contain_text("Set-up")
    page.get_by_role("link", name="Write --epochs").click()
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#log-tail")).to_contain_text("epochs: <i>3</i>")


def test_the_button_shows_the_odd_rank(page, server, tmp_path):
    source = """
        def nap(): print("napping"); time.sleep(600)
        nap() if rank == 1 else time.sleep(600)
    """
    job_id = scripts.submit(server, tmp_path, source, processes=3)
    server.wait_for_text(job_id, "napping")
    page.goto(f"/jobs/{job_id}/")
    page.get_by_role("button", name="Stacks").click()
    odd = page.locator("#stacks-now details[open]")
    expect(odd).to_contain_text("Rank 1 the odd one")
    expect(odd).to_contain_text("nap")
    assert faults_of(page, "stacks") == []
    server.client.kill(job_id)


def test_a_rollback_draws_both_branches(page, server, tmp_path):
    job_id = scripts.submit(
        server, tmp_path, DIVERGES, command="python train.py", watch={"diverged": "rollback"}
    )
    assert server.wait(job_id)["state"] == "succeeded"
    page.goto(f"/jobs/{job_id}/")
    expect(page.locator(".finding")).to_contain_text("its checkpoint of step 10, with 0.5 times")
    wait_for(
        lambda: {1, 11, 21} <= {line["x"][0] for line in charts.traces(page, "headline", "loss") if line["x"]}
    )
    assert faults_of(page, "rollback") == []
