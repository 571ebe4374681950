import re
import shlex
from pathlib import Path

import pytest

from jobs.pipelines import plan as pipelines
from jobs.pipelines.glue import plan as glue
from runyard import JobSpec
from runyard.spec import documents
from runyard.spec.pipeline import read_pipeline
from runyard.spec.pretraining import translate
from training.catalog.pretrain import PretrainParams

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_specs_are_valid(page, request):
    text = page.read_text()
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for document in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        assert JobSpec.from_yaml(document).name
    for document in re.findall(r"```yml\n(.*?)```", text, re.DOTALL):  # files of other kinds
        if "steps" in (keys := documents.load(document)):
            assert read_pipeline(keys).steps
        elif "pretrain_hparams" in keys:
            assert glue.plan(request.getfixturevalue("site").owner, document, "all").warnings == []
        else:
            assert PretrainParams(**translate(keys).spec["params"]).save_folder


def test_every_spec_key_is_documented():
    text = (ROOT / "docs/jobs.md").read_text()
    assert [key for key in JobSpec.model_fields if f"`{key}`" not in text] == []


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
