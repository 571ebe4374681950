import re
from contextlib import suppress

import pytest

from jobs.accounts.models import Membership, Team
from jobs.registry.models import Model
from jobs.runs import mounts
from jobs.runs.models import Job, Template
from jobs.runs.templates import save_template
from jobs.secrets.models import Secret
from jobs.storage.models import Dataset, Workspace
from runyard.spec import JobSpec, WorkspaceMount, documents
from webapp.forms import mountable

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
        ({"secrets.name": "A", "secrets.secret": ""}, "Choose a secret"),
        ({"secrets.name": "", "secrets.secret": "key"}, "letters, digits"),
        ({"secrets.name": "A", "secrets.secret": "key", "env.name": "A", "env.value": "1"}, "in env too"),
        ({"inputs.kind": "checkpoint", "inputs.source": "99"}, "has no job 99"),
        ({"inputs.kind": "results", "inputs.source": "bert"}, "whole number"),
        ({"inputs.kind": "model", "inputs.mount": "/m"}, "either a job or a model"),
        ({"inputs.kind": "path", "inputs.source": "1", "inputs.part": ""}, "Give a path"),
        ({"export_results": "bucket"}, "s3://runs/bert"),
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
        "name": "x" * 300,
        "results": "out",
        "instance": "gone.1",
        "run": "recipe",
        "params.causal-lm.seed": "-3",
    }
    page = client.post("/jobs/new/", FORM | typed).content.decode()
    assert len(re.findall('<p class="error">', page)) == 4


def test_a_job_without_a_name_takes_its_recipes(client):
    client.post("/jobs/new/", FORM | {"name": "", "run": "recipe", "recipe": "causal-lm"})
    assert Job.objects.get().name == "causal-lm"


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


def previewed(client, address):
    response = client.get(address)
    assert response.status_code == 200
    return documents.load(response.context["yaml"]), response


@pytest.fixture
def other(site):
    """A second team of the owner's."""
    team = Team.objects.get(name="other")
    Membership.objects.create(user=site.owner, team=team)
    return team


def workspace(name, owner, team, **shares):
    made = Workspace.objects.create(name=name, owner=owner, team=Team.objects.get(name=team))
    for shared_with, mode in shares.items():
        made.shares.create(team=Team.objects.get(name=shared_with), mode=mode)


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("dataset=wiki:2", {"datasets": [{"name": "wiki:2"}]}),
        ("workspace=default/own", {"workspaces": [{"name": "own"}]}),
        ("workspace=other/lent", {"workspaces": [{"name": "other/lent", "mode": "ro"}]}),
        ("input=job:12", {"inputs": [{"job": "12"}]}),
        ("input=job:12@500", {"inputs": [{"job": "12", "checkpoint": "500"}]}),
        (
            "input=model:bert:2&input=job:3/a b",
            {"inputs": [{"model": "bert:2"}, {"job": "3", "path": "a b"}]},
        ),
        ("recipe=causal-lm&dataset=wiki", {"name": "causal-lm", "datasets": [{"name": "wiki"}]}),
    ],
)
def test_a_link_fills_the_form(client, site, other, query, wanted):
    workspace("own", site.owner, "default")
    workspace("lent", site.outsider, "other", default="ro")
    client.post("/switch-team/", {"team": "other"})
    spec, _ = previewed(client, f"/jobs/new/?{query}&team=default")
    assert {key: spec[key] for key in ("team", *wanted)} == {"team": "default"} | wanted


@pytest.mark.parametrize(
    ("query", "notice"),
    [
        ("input=<b>", "&lt;b&gt;&quot; is not an input"),
        ("team=far&dataset=%00:²&workspace=", "cannot launch"),
    ],
)
def test_an_odd_link_still_opens_the_form(client, query, notice):
    assert notice in previewed(client, f"/jobs/new/?{query}")[1].content.decode()


def test_the_switchers_team_is_preselected_but_a_clone_or_template_keeps_its_own(client, site, other):
    spec = JobSpec(name="a", command="ls")
    teams, mine = (save_template(site.owner, "t", spec, scope=scope).pk for scope in ("team", "personal"))
    client.post("/switch-team/", {"team": "other"})
    queries = ["", f"template={mine}", f"template={teams}", f"clone={site.submit().pk}"]
    preselected = [previewed(client, f"/jobs/new/?{query}")[0]["team"] for query in queries]
    assert preselected == ["other", "other", "default", "default"]
    assert [each.pk for each in client.get("/templates/").context["templates"]] == [mine]
    assert previewed(client, f"/templates/{mine}/")[0] == spec.to_dict()


def test_the_form_offers_just_the_workspaces_that_a_launch_accepts(client, site, other):
    for team, elsewhere in [("default", "other"), ("other", "default")]:
        workspace("own", site.owner, team, **{elsewhere: "ro"})
        workspace("private", site.lead, team)
        workspace("shared", site.lead, team, **{team: "rw"})
        workspace("shown", site.lead, team, **{team: "ro", elsewhere: "rw"})
    offered = client.get("/jobs/new/").context["mountable"]["workspaces"]
    for team in (site.team, other):
        for each in Workspace.objects.all():
            name = each.name if each.team == team else f"{each.team}/{each}"
            accepted = []
            for mode in ("ro", "rw"):
                with suppress(mounts.Unmountable):
                    accepted.append(
                        mounts.pin_workspace(site.owner, team, WorkspaceMount(name=name, mode=mode))["mode"]
                    )
            choice = mountable.chosen(offered, name, team.name)
            assert accepted == ([] if not choice else ["ro"] if choice.read_only else ["ro", "rw"])


def test_only_what_has_a_version_and_only_usable_secrets_are_offered(client, site):
    site.push("wiki"), site.push("wiki"), site.push_model("bert")
    for kind in (Dataset, Model):
        kind.objects.create(name="emptied", team=site.team, owner=site.owner)
    for name, owner, team in [
        ("ours", site.lead, site.team),
        ("mine", site.owner, None),
        ("theirs", site.lead, None),
    ]:
        Secret.objects.create(name=name, owner=owner, team=team, ciphertext="sealed-value")
    response = client.get("/jobs/new/")
    offered = response.context["mountable"]
    assert [(each.value, each.versions) for each in offered["datasets"]] == [("wiki", (2, 1))]
    assert [each.value for each in offered["models"]] == ["bert", "bert:1"]
    assert [each.label for each in offered["secrets"]] == ["mine (personal)", "ours"]
    assert b"sealed-value" not in response.content


def test_a_template_can_be_saved_for_data_that_is_not_there_yet(client, site):
    typed = {"then": "only-save-template", "template_scope": "personal", "datasets.name": "later"}
    page = client.post("/jobs/new/", FORM | typed, follow=True).content.decode()
    assert "has no dataset &quot;later&quot;" in page
    assert (Template.objects.get().scope, Job.objects.count()) == ("personal", 0)
