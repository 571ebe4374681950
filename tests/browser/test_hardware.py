import pytest
from playwright.sync_api import expect

from tests.support import nvml
from tests.support.server import Server

pytestmark = pytest.mark.full

BERT = "registry.example.com/team/bert"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpus")
    with Server(folder / "home", "--cpus", "4", env=nvml.build(folder, nvml.h100s(2))) as server:
        yield server


def test_a_priced_accelerator_is_chosen_in_the_form_and_its_cost_grows(page, server):
    page.goto("/console/clusters/")
    page.get_by_role("row", name="h100.80g.1").get_by_role("button", name="Price").click()
    dialog = page.get_by_role("dialog")
    for price, shown in [("-1", dialog.get_by_text("Give a number")), ("360", page.get_by_text("360.00"))]:
        dialog.get_by_label("USD an hour").fill(price)
        dialog.get_by_role("button", name="Save").click()
        expect(shown).to_be_visible()

    page.goto("/jobs/new/")
    page.get_by_label("The cheapest with this accelerator").check()
    page.get_by_label("Accelerator type").fill("H100")
    expect(page.locator("#choice")).to_contain_text("h100.80g.1 on local, at 360.00 USD an hour")
    page.get_by_label("Command", exact=True).check()
    page.get_by_label("Run command").fill("sleep 600")
    page.get_by_label("Job name").fill("chosen")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#job-state")).to_have_text("running")
    expect(page.locator("#why-this-instance")).to_contain_text("The cheapest free instance that fits.")
    cost = page.locator("[data-cost]")
    expect(cost).not_to_have_text(cost.inner_text())
    job = next(server.client.jobs())
    assert job["spec"] == {"name": "chosen", "accelerator": {"type": "H100"}, "command": "sleep 600"}

    page.goto(f"/jobs/new/?clone={job['id']}")
    expect(page.get_by_label("Accelerator type")).to_have_value("H100")
    expect(page.get_by_label("Cluster", exact=True)).to_have_value("")
    page.get_by_label("cpu.2").check()
    expect(page.locator("#preview-yaml")).to_contain_text("cluster: local\ninstance: cpu.2\ncommand")


def test_an_image_from_the_catalogue_reaches_a_template_and_comes_back(page, server):
    server.client.add_image("other", tags=["1", "21"])
    page.goto("/console/images/")
    page.get_by_role("button", name="Add an image").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill(BERT)
    dialog.get_by_label("Tags").fill("22, 21")
    dialog.get_by_role("button", name="Add").click()
    expect(page.get_by_role("row", name=BERT)).to_contain_text("22, 21")

    page.goto("/jobs/new/")
    tag = page.get_by_label("Tag", exact=True)
    expect(tag).to_be_hidden()
    page.get_by_label("Container image").select_option("other")
    page.get_by_label("Container image").select_option(BERT)
    expect(tag).to_have_value("22")
    tag.select_option("21")
    page.get_by_label("The image’s own command").check()
    page.get_by_label("Arguments").fill("--epochs 3")
    page.get_by_label("Job name").fill("lab")
    page.get_by_role("button", name="Only save a template").click()
    edit = page.get_by_role("row", name="lab ").filter(has_text=BERT).get_by_role("link", name="Edit")
    edit.click()
    expect(tag).to_have_value("21")
    spec = server.client.template("lab")["spec"]
    assert (spec["image"], spec["args"]) == (f"{BERT}:21", ["--epochs", "3"])

    server.client.remove_image(BERT)
    page.reload()
    expect(page.get_by_label("Image name")).to_have_value(f"{BERT}:21")
    page.get_by_role("button", name="Save template").click()
    expect(edit).to_be_visible()
    assert server.client.template("lab")["spec"] == spec
