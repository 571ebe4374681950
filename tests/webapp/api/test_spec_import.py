import pytest

from jobs.runs.importing import import_spec
from jobs.runs.models import Job
from tests.support.clusters import add_cluster, cards
from tests.support.foreign_jobs import FLEXAI, MOSAIC, NGC, NGC_SPEC, PERIAN
from tests.support.people import signed_in

ROUTE = "/api/v1/specs/import/"


def size_of(site, text):
    spec = import_spec(site.owner, text).spec
    return {key: spec[key] for key in ("cluster", "instance", "accelerator", "replicas") if key in spec}


def test_it_names_all_that_does_not_exist_here_and_launches_nothing(site):
    answer = signed_in(site.owner).post(ROUTE, {"text": NGC.strip() + " --team lab --secret hub:TOKEN"})
    spec, warnings = answer.json()["spec"], "\n".join(answer.json()["warnings"])
    assert spec | {"cluster": "west-2"} == NGC_SPEC | {"secrets": {"TOKEN": "hub"}}
    for name in ("west-2", "lab", "dgxa100.80g.8.norm", "A100-80GB", "1234", "notes", "hub"):
        assert f'"{name}"' in warnings
    assert "cluster" not in spec and not Job.objects.exists()


def test_what_exists_needs_no_warning_and_can_be_submitted(site):
    site.push("words")
    client = signed_in(site.owner)
    text = "ngc batch run -n a -c true --ace local --team default -in cpu.2 --datasetid words:/data"
    imported = client.post(ROUTE, {"text": text}).json()
    assert imported["warnings"] == [] and imported["spec"]["instance"] == "cpu.2"
    assert client.post("/api/v1/jobs/", imported["spec"]).status_code == 201


def test_a_blank_hides_nothing_else_that_is_missing(site):
    warnings = "\n".join(import_spec(site.owner, FLEXAI).warnings)
    assert 'no dataset "tokens"' in warnings and "No instance here has 1 GPU" in warnings


def test_gpus_are_fitted_to_the_instances_here(site):
    cluster = add_cluster("gpus", "a100.80g", 4, address="10.0.0.1")
    for number in (2, 3, 4):
        size = {"cpus": 16, "memory_bytes": 64 << 30, "address": f"10.0.0.{number}"}
        cluster.nodes.create(name=f"n{number}", gpus=cards("a100.80g", 4), **size)
    assert size_of(site, PERIAN) == {"accelerator": {"type": "A100", "count": 1}}
    two = {"cluster": "gpus", "instance": "a100.80g.2"}
    assert size_of(site, "flexai training run a --accels 2 -- a.py") == two
    assert size_of(site, "ngc batch run -c a -in ngcv2") == two
    sixteen = {"cluster": "gpus", "instance": "a100.80g.4", "replicas": 4}
    assert size_of(site, MOSAIC) == sixteen
    assert size_of(site, MOSAIC.replace("gpu_type: a100_80gb", "")) == sixteen


@pytest.mark.parametrize("body", [{"text": "ls -l"}, {"text": ""}, {"text": ["a"]}, {}])
def test_other_text_is_a_bad_request(site, body):
    answer = signed_in(site.owner).post(ROUTE, body)
    assert answer.status_code == 400 and list(answer.json()) == ["text"]


def test_the_form_holds_blanks_and_shows_pasted_markup_as_text(site):
    text = "ngc batch run -i $I --replicas $N -p $P --datasetid $D:/d --priority $Q --x '<script>a</script>'"
    page = signed_in(site.owner).post("/jobs/new/import/", {"text": text}, format="multipart")
    assert page.status_code == 200 and b"<script>a" not in page.content
    assert all(f'value="${name}"' in page.content.decode() for name in "INPD")


def test_a_viewer_cannot_import(site):
    viewer = signed_in(site.viewer)
    assert viewer.post(ROUTE, {"text": PERIAN}).status_code == 403
    assert viewer.post("/jobs/new/import/", {"text": PERIAN}, format="multipart").status_code == 403


def test_a_pasted_pretraining_file_opens_in_its_own_editor(site):
    owner, text = (
        signed_in(site.owner),
        "model: llama-tiny\ntrain_data: [python-docs]\nsave_folder: /results/a\n",
    )
    page = owner.post("/jobs/new/import/", {"text": f"```yaml\n{text}```"}, format="multipart")
    assert (page.status_code, page.context["text"]) == (200, text)
    assert page.context["plan"].spec["recipe"] == "pretrain" and b'action="/pretrain/"' in page.content
    assert "Pretrain page" in owner.post(ROUTE, {"text": text}).json()["text"][0]
