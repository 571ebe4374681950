import re

import pytest

from jobs.runs.models import Job, Template

FORM = {"name": "mine", "run": "command", "command": "echo hi", "instance": "cpu.2"}


@pytest.fixture
def client(client, site):
    client.force_login(site.owner)
    return client


def test_fields_of_the_other_kinds_of_run_stay_out_of_the_spec(client):
    leftovers = {"script": "a.py", "processes": "2", "params.causal-lm.seed": "1"}
    client.post("/jobs/new/", FORM | leftovers)
    assert Job.objects.get().spec == {"name": "mine", "instance": "cpu.2", "command": "echo hi"}


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"name": ""}, "This is required"),
        ({"command": ""}, "Give something to run"),
        ({"instance": "gone.1"}, "has no instance"),
        ({"team": "other"}, "in no team"),
        ({"cluster": "cloud"}, "no cluster"),
        ({"results": "out"}, "relative path"),
        ({"ports": "80, http"}, "whole number"),
        ({"max_runtime": "soon"}, "1d2h30m"),
        ({"datasets.name": ["", "nope"], "datasets.mount": ["", "/d"]}, "has no dataset"),
        ({"datasets.name": [""], "datasets.mount": ["/d"]}, "This is required"),
        (
            {"workspaces.name": "w", "workspaces.mount": "/usr", "workspaces.mode": "ro"},
            "belongs to the system",
        ),
        ({"env.name": ["A", "A"], "env.value": ["1", "2"]}, "set twice"),
        ({"env.name": ["a.b c"], "env.value": ["1"]}, "letters, digits"),
        ({"env.name": [""], "env.value": ["1"]}, "letters, digits"),
        ({"run": "script", "script": ""}, "path of a Python file"),
        ({"run": "script", "script": "a.py", "args": "'open"}, "No closing quotation"),
        ({"run": "recipe", "recipe": "causal-lm", "params.causal-lm.dropout": "7"}, "less than 1"),
        ({"then": "save-template", "template_name": "x" * 300}, "at most 200"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_stands_beside_a_field_and_nothing_typed_is_lost(client, typed, message):
    response = client.post("/jobs/new/", FORM | {"labels": "kept<b>"} | typed)
    page = response.content.decode()
    assert response.status_code == 400
    assert any(message in error for error in re.findall(r'<p class="error">(.*?)</p>', page))
    assert 'value="kept&lt;b&gt;"' in page
    assert not Job.objects.exists()


def test_several_errors_are_shown_at_once(client):
    typed = {
        "name": "",
        "results": "out",
        "instance": "gone.1",
        "run": "recipe",
        "params.causal-lm.seed": "-3",
    }
    page = client.post("/jobs/new/", FORM | typed).content.decode()
    assert len(re.findall('<p class="error">', page)) == 4


def test_the_preview_follows_an_unfinished_form_and_launches_nothing(client):
    page = client.post("/jobs/new/preview/", FORM | {"name": "", "command": "<script>"}).content.decode()
    assert "--command &#x27;&lt;script&gt;&#x27;" in page
    assert "This is required" in page
    assert not Job.objects.exists()


def test_the_form_says_what_is_missing_without_a_sandbox(client, site):
    site.set_hardware(isolation="none", isolation_advice="Install bubblewrap.")
    assert b"Install bubblewrap." in client.get("/jobs/new/").content
    site.set_hardware(isolation="namespaces", isolation_advice="")
    assert b"without a sandbox" not in client.get("/jobs/new/").content


def test_a_template_is_saved_edited_and_deleted(client):
    client.post("/jobs/new/", FORM | {"then": "save-template"})
    template = Template.objects.get(name="mine")
    client.post(f"/templates/{template.pk}/", FORM | {"command": "ls", "template_name": "renamed"})
    assert Template.objects.get(name="renamed").spec["command"] == "ls"
    assert Job.objects.get().spec["command"] == "echo hi"
    client.post(f"/templates/{template.pk}/delete/")
    assert not Template.objects.exists()
