import pytest

from jobs.accounts.models import AuditEntry
from jobs.compute.models import CatalogueImage
from tests.support.people import signed_in

BERT = "registry.example.com:5000/team/bert"


def test_an_admin_keeps_the_catalogue_and_everyone_reads_it(site):
    admin = signed_in(site.admin)
    added = admin.post("/api/v1/images/", {"name": f" {BERT} ", "description": "<b>BERT</b>"}).json()
    assert (added["name"], added["tags"]) == (BERT, ["latest"])
    assert "already" in admin.post("/api/v1/images/", {"name": BERT}).json()["name"][0]
    route = f"/api/v1/images/{added['id']}/"
    for tags in ("21.11-py3, 3.10 21.11-py3,", ["21.11-py3", "3.10"]):
        assert admin.patch(route, {"tags": tags}).status_code == 200
    listed = signed_in(site.viewer).get("/api/v1/images/").json()["results"]
    assert listed == [added | {"tags": ["21.11-py3", "3.10"]}]
    assert "&lt;b&gt;BERT" in admin.get("/console/images/").text
    assert BERT in admin.get("/admin/compute/catalogueimage/").text
    assert admin.patch(route, {"description": ""}).json()["description"] == ""
    admin.delete(route)
    assert not CatalogueImage.objects.exists()
    actions = AuditEntry.objects.filter(subject=BERT).order_by("id").values_list("action", flat=True)
    assert list(actions) == ["image.add", "image.change", "image.change", "image.remove"]


@pytest.mark.parametrize(
    ("field", "values", "words"),
    [
        ("name", ["-v", "--privileged"], 'start with "-"'),
        ("name", ["python:3.12", f"bert@sha256:{'a' * 64}"], "its tags apart"),
        ("name", ["Bert", "a b"], "in lower case"),
        ("name", ["https://registry.example.com/bert"], "Leave out the http"),
        ("name", ["oci-archive:/a.tar", "dir"], "transport"),
        ("name", ["a" * 256], "255"),
        ("tags", [["-a"], ["a/b"], ["a:b"], ["a b"], ["a" * 129]], "is not a tag"),
        ("tags", [[], " , "], "at least one"),
        ("description", ["a\nb"], "one line"),
    ],
)
def test_a_bad_entry_is_refused(site, field, values, words):
    admin = signed_in(site.admin)
    for value in values:
        answer = admin.post("/api/v1/images/", {"name": "bert", field: value})
        assert answer.status_code == 400
        assert words in answer.json()[field][0]
    assert not CatalogueImage.objects.exists()
