import pytest

from jobs.compute import catalogue
from jobs.runs.models import Job
from tests.support.clusters import add_cluster
from tests.support.people import signed_in
from webapp.forms.image import Boxes

DIGEST = "@sha256:" + "0" * 64
BERT = "localhost:5000/bert"


def post(site, route="/jobs/new/", **typed):
    typed = {"name": "a", "run": "command", "command": "ls"} | typed
    return signed_in(site.owner).post(route, typed, format="multipart")


@pytest.mark.parametrize(
    ("image", "boxes"),
    [
        (f"{BERT}:21", Boxes(BERT, "21")),
        *[(text, Boxes("*", text=text)) for text in (BERT, f"{BERT}:20", f"{BERT}:21{DIGEST}", "other:21")],
    ],
)
def test_the_menus_show_only_an_image_that_they_list_exactly(site, image, boxes):
    catalogue.add(site.admin, BERT, ["22", "21"])
    post(site, image_name="*", image=image, run="image", then="only-save-template")
    template = site.owner.template_set.get()
    assert template.spec == {"name": "a", "image": image}
    page = signed_in(site.owner).get(f"/jobs/new/?template={template.pk}")
    assert (page.context["image_boxes"], page.context["form"].run) == (boxes, "image")


@pytest.mark.parametrize(
    ("typed", "field", "words"),
    [
        ({"run": "image"}, "image", "Choose the image"),
        ({"image_name": "*", "image": " "}, "image", "or choose the node"),
        ({"image_name": "*", "image": "--privileged"}, "image", "cannot start with"),
        ({"instance": "*"}, "accelerator", "cannot be blank"),
        ({"instance": "*", "accelerator_type": "L4"}, "accelerator", "No GPUs are on offer"),
        (
            {"instance": "*", "accelerator_type": "L4", "accelerator_count": "x"},
            "accelerator",
            "whole number",
        ),
    ],
)
def test_a_fault_stands_beside_its_field(site, typed, field, words):
    page = post(site, **typed)
    assert list(page.context["form"].field_errors) == [field]
    assert words in page.text.partition('<p class="error">')[2].partition("</p>")[0]


def test_an_empty_command_does_not_fall_back_to_the_images_own(site):
    page = post(site, command="", image_name=BERT, image_tag="21")
    assert "own" in page.context["form"].field_errors["command"][0]


def test_an_accelerator_is_previewed_and_cloned_without_a_cluster_or_instance(site):
    add_cluster("far", "a100.80g", 2, price_per_gpu=2)
    typed = {"instance": "*", "cluster": "", "accelerator_type": "A100", "accelerator_count": "2"}
    preview = post(site, "/jobs/new/preview/", **typed, name="")
    assert "<code>a100.80g.2</code> on far, at 4.00 USD an hour" in preview.text
    post(site, **typed)
    job = Job.objects.get()
    assert job.spec == {"name": "a", "accelerator": {"type": "A100", "count": 2}, "command": "ls"}
    command = signed_in(site.owner).get(f"/jobs/new/?clone={job.pk}").context["command"]
    assert " ".join(command.replace("\\", "").split()) == (
        "runyard job run --name a --accelerator-type A100 --accelerator-count 2 --command ls"
    )
