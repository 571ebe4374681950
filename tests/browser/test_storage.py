"""Datasets, workspaces and the registry, in a browser."""

import random
import re
import subprocess
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import needs
from tests.support.trees import ODD_NAMES, read_tree, write_tree

pytestmark = pytest.mark.full

TRAIN = """
import os
from runyard import track
os.makedirs("checkpoint-7")
open("checkpoint-7/pytorch_model.bin", "w").write("weights")
track.log({"eval/f1": 80.0}, step=1)
track.log({"eval/f1": 88.5}, step=7)
track.checkpoint("checkpoint-7", 7)
os.makedirs("/workspace/mount/SQuAD/1")
open("/workspace/mount/SQuAD/1/pytorch_model.bin", "w").write("tuned")
"""


def drop(page, *paths):
    """As from a file manager: the browser itself makes the events, folders included."""
    browser = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 700, "y": 500, "data": data})


def press(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def downloaded(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    return Path(download.value.path())


def go_to(page, section):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=section).click()


def test_from_a_shared_workspace_to_a_registered_model(page, server, tmp_path):
    """The workspace and registry steps of NVIDIA's BERT lab."""
    code = write_tree(tmp_path / "bert", {"train.py": TRAIN.encode()})
    git = [needs.program("git"), "-C", code, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"], ["rev-parse", "HEAD"]):
        commit = subprocess.run([*git, *arguments], check=True, capture_output=True, text=True).stdout.strip()
    server.client.push_dataset("lab-squad", write_tree(tmp_path / "squad", {"train.json": b"{}"}))

    go_to(page, "Workspaces")
    page.get_by_role("button", name="Create a workspace").click()
    page.get_by_role("dialog").get_by_label("Name", exact=True).fill("bert-sample")
    press(page, "Create")
    page.get_by_role("button", name="Share", exact=True).click()
    press(page, "Share")
    expect(page.get_by_role("region", name="Sharing")).to_contain_text("read and write")
    page.wait_for_load_state()
    drop(page, code)
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"bert: \d+ files"))
    press(page, "Upload")
    expect(page.get_by_role("link", name="bert", exact=True)).to_be_visible()
    go_to(page, "Workspaces")
    expect(page.get_by_role("row", name="bert-sample").locator(".tag")).to_have_text("default")

    page.get_by_role("link", name="bert-sample").click()
    page.get_by_role("link", name="Use in a job").click()
    page.get_by_label("Workspace mount point").fill("/workspace/mount")
    page.get_by_role("tab", name="Datasets").click()
    page.get_by_label("Dataset", exact=True).select_option("lab-squad")
    page.get_by_role("radio", name="Command", exact=True).check()
    page.locator("#field-command").fill("python /workspace/mount/bert/train.py")
    page.get_by_label("Job name").fill("BERT on SQuAD")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#job-state")).to_have_text("succeeded")
    job_url = page.url

    go_to(page, "Workspaces")
    for link in ("bert-sample", "SQuAD", "1"):
        page.get_by_role("link", name=link, exact=True).click()
    tuned = downloaded(page, "Download pytorch_model.bin").rename(tmp_path / "pytorch_model.bin")
    assert tuned.read_text() == "tuned"
    expect(page.get_by_role("link", name="BERT on SQuAD")).to_be_visible()

    go_to(page, "Models")
    page.get_by_role("button", name="Create a model").click()
    details = {"Application": "BERT", "Format": "pt", "Framework": "pytorch", "Precision": "fp16"}
    for label, text in (
        {"Name": "bert_pytorch_example", "Description": "Example <b>BERT</b>"} | details
    ).items():
        page.get_by_role("dialog").get_by_label(label).fill(text)
    press(page, "Create")
    page.get_by_role("button", name="Upload a version").click()
    page.get_by_label("Choose files").set_input_files(tuned)
    press(page, "Upload")
    expect(page.get_by_role("heading", level=1)).to_have_text("bert_pytorch_example version 1")
    for text in (*details.values(), "Example <b>BERT</b>"):
        expect(page.get_by_role("main").get_by_text(text, exact=True).first).to_be_visible()

    page.goto(job_url)
    page.get_by_role("tab", name="Results").click()
    page.get_by_label("Model name").fill("bert_pytorch_example")
    page.get_by_role("button", name="Register the checkpoint of step 7").click()
    page.get_by_role("link", name="bert_pytorch_example:2").click()
    for text in ("BERT on SQuAD", "step 7", commit, "lab-squad:1", "eval/f1 88.5"):
        expect(page.get_by_role("region", name="Lineage")).to_contain_text(text)
    assert (
        zipfile.ZipFile(downloaded(page, "Download all")).read("bert_pytorch_example-2/pytorch_model.bin")
        == b"weights"
    )

    page.get_by_role("link", name="Use in a job").click()
    page.get_by_role("radio", name="Command", exact=True).check()
    page.locator("#field-command").fill("cat /input/bert_pytorch_example/pytorch_model.bin")
    page.get_by_label("Job name").fill("serve")
    page.get_by_role("button", name="Launch", exact=True).click()
    expect(page.locator("#log-tail")).to_have_text("weights")


def test_a_dropped_folder_arrives_whole_and_its_names_stay_text(page, server, tmp_path):
    files = {name: name.encode() for name in ODD_NAMES if "\\" not in name}  # Chromium cannot read that one
    files |= {f"many/{number}": b"" for number in range(230)}
    files |= {"large": random.Random(0).randbytes(20_000_003), "rows.csv": b"text,label\n<b>good</b>,1\n"}
    go_to(page, "Datasets")
    page.wait_for_load_state()
    page.route("**/files/large?*offset=16777216", lambda route: route.abort(), times=1)
    drop(page, write_tree(tmp_path / "Drôpped set", files))
    expect(page.get_by_role("dialog").get_by_label("Name", exact=True)).to_have_value("Dropped-set")
    press(page, "Upload")
    page.get_by_role("link", name="Dropped-set").click()
    server.client.download_dataset("Dropped-set", tmp_path / "out")
    assert read_tree(tmp_path / "out") == files
    for name in ODD_NAMES[2:4]:
        assert downloaded(page, f"Download {name}").read_text() == name
    page.get_by_role("link", name="rows.csv", exact=True).click()
    expect(page.get_by_role("cell", name="<b>good</b>")).to_be_visible()
    page.get_by_role("link", name="Files", exact=True).click()
    page.get_by_role("link", name="many", exact=True).click()
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_role("link", name="229", exact=True)).to_be_visible()


@pytest.mark.parametrize(("member", "outcome"), [("a.txt", "zipped-a:1"), ("../b.txt", "outside")])
def test_a_dropped_zip_is_unpacked_or_refused(page, server, tmp_path, member, outcome):
    name = f"zipped-{Path(member).stem}"
    with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
        archive.writestr(member, "a")
    go_to(page, "Datasets")
    page.wait_for_load_state()
    drop(page, archive.filename)
    expect(page.get_by_role("dialog").get_by_label("Name", exact=True)).to_have_value(name)
    press(page, "Upload")
    expect(page.get_by_role("main")).to_contain_text(outcome)
    assert (name in [dataset["name"] for dataset in server.client.datasets()]) == (member == "a.txt")


def test_refusals_are_said_where_they_happen(page, server):
    server.client.create_workspace("busy")
    job = server.submit("sleep 100", workspaces=[{"name": "busy"}])
    go_to(page, "Workspaces")
    page.get_by_role("button", name="Create a workspace").click()
    page.get_by_role("dialog").get_by_label("Name", exact=True).fill("busy")
    press(page, "Create")
    expect(page.get_by_role("dialog")).to_contain_text('already has a workspace "busy"')
    press(page, "Cancel")
    page.get_by_role("link", name="busy").click()
    page.get_by_role("button", name="Delete workspace").click()
    expect(page.get_by_role("alert").first).to_contain_text(f"mounted by job {job}")
    server.end_all_jobs()
    page.get_by_role("button", name="Delete workspace").click()
    expect(page.get_by_text("Deleted busy.")).to_be_visible()
