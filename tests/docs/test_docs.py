import re
import shlex

import pytest

from jobs.pipelines import plan as pipelines
from jobs.pipelines.glue import plan as glue
from jobs.secrets import connections
from runyard import JobSpec
from runyard.spec import documents
from runyard.spec.pipeline import read_pipeline
from runyard.spec.pretraining import translate
from tests.docs import manual
from tests.docs.manual import PAGES, ROOT
from tests.support import command_lines
from training.catalog.pretrain import PretrainParams


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("examples/*/README.md"))], ids=manual.name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    links = manual.links(page)
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path, anchor) for path, anchor in links if anchor and anchor not in manual.anchors(path)] == []


def test_every_page_is_reached_from_the_readme_through_its_chapter():
    assert sorted(manual.reading_order()) == sorted(PAGES)


@pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
def test_specs_are_valid(page, request):
    for document in manual.fences(page, "yaml"):
        assert JobSpec.from_yaml(document).name
    for document in manual.fences(page, "yml"):  # files of other kinds
        if "steps" in (keys := documents.load(document)):
            assert read_pipeline(keys).steps
        elif "pretrain_hparams" in keys:
            owner = request.getfixturevalue("site").owner
            connections.create(owner, "all", "s3", "s3://", endpoint="https://store.example.com")
            assert glue.plan(owner, document, "all").warnings == []
        else:
            assert PretrainParams(**translate(keys).spec["params"]).save_folder


def test_every_spec_key_is_documented():
    text = (ROOT / "docs/jobs.md").read_text()
    assert [key for key in JobSpec.model_fields if f"`{key}`" not in text] == []


def test_every_command_group_is_documented():
    text = (ROOT / "docs/cli.md").read_text()
    assert [name for name in command_lines.ROOT.commands if f"`{name}`" not in text] == []


def test_the_wikitext_example_is_accepted(site):
    site.push("wikitext")
    job = site.submit(**JobSpec.from_file(ROOT / "examples/wikitext.yaml").to_dict())
    assert job.resolved["params"]["train_data"] == "/data"


def test_the_pipeline_examples_are_accepted(site):
    assert (
        pipelines.plan(site.owner, (ROOT / "examples/pipeline.yaml").read_text()).jobs_for_each_checkpoint
        == 1
    )
    planned = glue.plan(site.owner, (ROOT / "examples/glue.yaml").read_text(), "all")
    assert (planned.jobs, planned.warnings) == (17, [])


@pytest.mark.full
def test_the_script_example_runs_by_the_commands_at_its_top(server, monkeypatch):
    monkeypatch.chdir(ROOT)
    for command in re.findall(
        r"^# runyard (.*)", (ROOT / "examples/fit_line.yaml").read_text(), re.MULTILINE
    ):
        done = server.cli(*shlex.split(command))
        assert done.returncode == 0, done.stdout + done.stderr
    assert "y = 3.00 x + 1.00" in done.stdout
    job = next(server.client.jobs())["id"]
    assert server.client.metric(job, "train/loss")["count"] == 300
    assert [checkpoint["path"] for checkpoint in server.client.checkpoints(job)] == ["line.pt"]
