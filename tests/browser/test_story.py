"""From a folder of text to a downloaded checkpoint, in a browser."""

import zipfile
from statistics import mean

import pytest
from playwright.sync_api import expect

from tests.support import charts, needs
from tests.support.waiting import wait_for


@pytest.fixture(params=["made-up", pytest.param("wikitext", marks=pytest.mark.full)])
def corpus(request, tmp_path):
    if request.param == "wikitext":
        return request.param, needs.data("wikitext2")
    (tmp_path / "text").mkdir()
    (tmp_path / "text" / "train.txt").write_text(
        "".join(f"{n} and one make {n + 1}.\n\n" for n in range(3000))
    )
    return request.param, tmp_path / "text"


def test_launch_a_gpt2_run_and_watch_it_live(page, server, corpus):
    name, folder = corpus
    page.get_by_role("link", name="Datasets").click()
    page.get_by_role("button", name="Upload a dataset").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Choose a folder").set_input_files(folder)
    dialog.get_by_label("Name", exact=True).fill(name)
    dialog.get_by_role("button", name="Upload", exact=True).click()
    expect(page.get_by_role("cell", name=name, exact=True)).to_be_visible()

    page.get_by_role("navigation").get_by_role("link", name="Create Job").click()
    page.get_by_label("cpu.2").check()
    page.get_by_label("Dataset", exact=True).select_option(name)
    page.get_by_label("Dataset mount point").fill("/data")
    page.get_by_label("Recipe", exact=True).check()
    page.get_by_label("Built-in recipe").select_option("causal-lm")
    page.get_by_text("More parameters").filter(visible=True).click()
    typed = {
        "Processes": 2,
        "Steps": 300,
        "Sequence length": 64,
        "Evaluation limit": 32,
        "Job name": f"gpt2 {name}",
    }
    for label, value in typed.items():
        page.get_by_label(label, exact=True).filter(visible=True).fill(str(value))
    expect(page.locator("#preview-command")).to_contain_text(f"--dataset {name}:/data")
    page.get_by_role("button", name="Launch and save as template").click()

    expect(page.locator("#job-state")).to_have_text("running")
    page.evaluate("window.neverReloaded = true")
    job = int(page.locator("#job").get_attribute("data-id"))
    first = len(charts.values(page, "headline", "train/loss"))
    wait_for(lambda: len(charts.values(page, "headline", "train/loss")) > first)
    assert server.state(job) == "running"
    page.get_by_role("tab", name="Telemetry").click()
    expect(page.get_by_text("This job has no GPU")).to_be_visible()
    assert max(charts.values(page, "telemetry", "CPU (100% is one core)")) > 0

    expect(page.locator("#job-state")).to_have_text("succeeded", timeout=200_000)
    page.get_by_role("tab", name="Charts").click()
    losses = server.client.metric(job, "train/loss")["values"]
    wait_for(lambda: charts.values(page, "charts", "train/loss") == losses)
    assert len(losses) == 300
    assert mean(losses[-10:]) < mean(losses[:10]) - 1
    page.get_by_role("tab", name="Logs").click()
    expect(page.locator("#log")).to_contain_text("2 processes")
    expect(page.locator("#log")).to_contain_text("/data")

    page.get_by_role("tab", name="Results").click()
    with page.expect_download() as download:
        page.get_by_label("Download the checkpoint of step 300").click()
    assert f"job-{job}-checkpoint-300/model.safetensors" in zipfile.ZipFile(download.value.path()).namelist()
    assert page.evaluate("window.neverReloaded")
    assert server.client.template(f"gpt2 {name}")["spec"] == server.client.job(job)["spec"]
