"""The Logs, Telemetry and Profiles tabs, and the Cluster page."""

import gzip
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import charts, needs, nvml
from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full


def test_a_long_log_is_followed_searched_paged_and_linked(page, server):
    job = server.submit(
        "printf '\\e[31mneedle <b>\\e[0m\\n'; seq 200000;"
        "until [ -e go ]; do sleep 0.05; done; echo other; echo NEEDLE; sleep 600"
    )
    server.wait_for_text(job, "200000")
    page.goto(f"/jobs/{job}/logs/")
    lines = page.locator("#log .line")
    expect(lines.last).to_have_text("200000")
    expect(lines.last).to_be_in_viewport()
    page.get_by_role("button", name="Look earlier").click()
    expect(lines.first).to_have_text("199001")

    page.get_by_label("Search the log").fill("needle")
    expect(lines).to_have_text(["needle <b>"])
    expect(lines.locator("pre span")).to_have_css("color", "rgb(189, 44, 44)")
    (server.results(job) / "go").touch()
    expect(lines).to_have_text(["needle <b>", "NEEDLE"])
    lines.first.get_by_role("link").click()
    expect(lines.nth(1)).to_have_text("1")
    page.reload()
    expect(page.locator("#log [aria-current]")).to_have_text("needle <b>")
    page.get_by_role("button", name="Look later").click()
    expect(lines.last).to_have_text("999")
    page.get_by_label("Follow").check()
    expect(lines.last).to_have_text("NEEDLE")


def test_a_log_filters_by_rank(page, server):
    source = 'echo \'import os; print("from", os.environ["RANK"])\' > say.py'
    results = {"job": server.run(source)["id"], "mount": "/scripts"}
    job = server.run(script="/scripts/say.py", inputs=[results], processes=2, instance="cpu.2")["id"]
    page.goto(f"/jobs/{job}/logs/")
    expect(page.locator("#log")).to_contain_text("from 0")
    page.get_by_label("Rank").select_option("1")
    expect(page.locator("#log .line")).to_have_text(["from 1"])


def test_a_trace_is_summarised_and_offered(page, server):
    job = server.run("""echo '{"traceEvents": [' > broken.json""")["id"]
    trace = needs.data("profiler/alexnet_gpu.pt.trace.json.gz")
    shutil.copy(trace, server.results(job))
    page.goto(f"/jobs/{job}/profiles/")
    expect(page.get_by_role("region", name="Top GPU kernels")).to_contain_text("ampere_sgemm")
    expect(page.locator("#profiles .tile", has_text="GPU 0 idle")).to_contain_text("99.5%")
    with page.expect_download() as download:
        page.get_by_role("link", name=f"Download {trace.name}").click()
    assert gzip.decompress(Path(download.value.path()).read_bytes()) == gzip.decompress(trace.read_bytes())
    page.get_by_role("link", name="broken.json", exact=True).click()
    expect(page.locator("#profiles .error")).to_contain_text("holds no events")


def test_a_job_shows_its_two_of_four_gpus_and_the_cluster_who_holds_them(sign_in, tmp_path):
    cards = nvml.h100s(4)
    for card in cards:
        card.milliwatts = None
    with Server(tmp_path / "home", "--cpus", "4", env=nvml.build(tmp_path, cards)) as server:
        page = sign_in(server)
        page.goto("/cluster/")
        gpus = page.get_by_role("table", name="GPUs").locator("tbody tr")
        expect(gpus).to_contain_text(["free"] * 4)
        server.submit("sleep 600", name="first", instance="h100.80g.1")
        job = server.submit("sleep 600", name="second", instance="h100.80g.2")
        expect(gpus).to_contain_text(["first", "second", "second", "free"])
        expect(gpus.last.locator("td").nth(2)).to_have_text("53%")
        expect(gpus.last).to_contain_text("unavailable")
        assert 'runyard_gpu_tensor_active_percent{cluster="local",gpu="3"' in server.http.get("/metrics").text

        def utilisation():
            return {
                line["name"]: line["y"][-1] for line in charts.traces(page, "telemetry", "GPU utilisation")
            }

        gpus.nth(1).get_by_role("link").click()
        assert page.url.endswith(f"/jobs/{job}/telemetry/")
        assert wait_for(utilisation) == {"gpu0": 51, "gpu1": 52, "average": 51.5}
        expect(charts.plot(page, "telemetry", "GPU power")).to_have_attribute(
            "data-instead", "Unavailable on this machine"
        )
        page.get_by_label("GPU", exact=True).select_option("gpu1")
        wait_for(lambda: utilisation() == {"gpu1": 52})
