import codecs

import pytest
from django.test import Client

from jobs.accounts.models import AuditEntry, Membership, Team
from jobs.runs import templates
from jobs.runs.models import Job, Template
from runyard import JobSpec, SpecError
from training.catalog import RECIPES, Recipe
from training.catalog.causal_lm import CausalLMParams

ROUTE = "/api/v1/templates/"
SPEC = {"name": "job", "command": "ls"}


def call(user, method, path="", body=None):
    client = Client()
    client.force_login(user)
    kind = "application/yaml" if isinstance(body, bytes) else "application/json"
    return getattr(client, method)(ROUTE + path, body, content_type=kind)


def save(user, name="t", spec=SPEC, **more):
    return call(user, "post", body={"name": name, "spec": spec, **more})


def listed(user, query=""):
    return [(each["name"], each["scope"]) for each in call(user, "get", f"?{query}").json()["results"]]


def test_a_personal_template_exists_for_its_owner_alone(site):
    path = f"{save(site.owner, scope='personal').json()['id']}/"
    assert listed(site.owner, "name=t") == [("t", "personal")]
    for other in (site.teammate, site.lead, site.admin, site.outsider):
        assert listed(other, "name=t") == []
        answers = [
            call(other, *each) for each in [("get", path), ("get", path + "export/"), ("delete", path)]
        ]
        assert [answer.status_code for answer in answers] == [404] * 3
    assert not AuditEntry.objects.visible_to(site.lead).exists()


@pytest.mark.parametrize(
    ("person", "read", "changed"),
    [
        ("owner", 200, 200),
        ("lead", 200, 200),
        ("teammate", 200, 403),
        ("viewer", 200, 403),
        ("outsider", 404, 404),
    ],
)
def test_who_reads_and_changes_a_teams_template(site, person, read, changed):
    user, path = getattr(site, person), f"{save(site.owner).json()['id']}/"
    assert [call(user, "get", path + end).status_code for end in ("", "export/")] == [read, read]
    assert call(user, "patch", path, {"name": "u"}).status_code == changed
    assert call(user, "delete", path).status_code == (204 if changed == 200 else changed)
    assert Template.objects.exists() == (changed != 200)


def test_a_name_is_taken_once_in_each_scope_and_replaced_only_on_request(site):
    for user, scope in [(site.owner, "team"), (site.owner, "personal"), (site.teammate, "personal")]:
        assert save(user, scope=scope).status_code == 201
        assert "already" in save(user, scope=scope).json()["name"][0]
    other = SPEC | {"command": "pwd"}
    assert save(site.teammate, spec=other, replace=True).status_code == 403
    assert save(site.owner, spec=other, replace=True).status_code == 201
    assert [each.spec["command"] for each in Template.objects.order_by("id")] == ["pwd", "ls", "ls"]


def test_a_taken_name_launches_nothing(site):
    save(site.teammate)
    with pytest.raises(SpecError, match="already has a template"):
        templates.submit_and_save_template(site.owner, JobSpec(**SPEC), "t")
    assert (Job.objects.count(), Template.objects.count()) == (0, 1)


def test_a_change_keeps_what_it_does_not_name_and_each_step_is_audited(site):
    Membership.objects.create(user=site.owner, team=Team.objects.get(name="other"))
    path = f"{save(site.owner, team='other').json()['id']}/"
    assert call(site.owner, "patch", path, {"spec": SPEC | {"command": "pwd"}}).json()["team"] == "other"
    assert call(site.outsider, "patch", path, {"scope": "personal"}).status_code == 403
    mine = call(site.owner, "patch", path, {"scope": "personal", "name": "u"}).json()
    assert (mine["name"], mine["team"], mine["spec"]["command"]) == ("u", None, "pwd")
    assert call(site.owner, "patch", path, {"scope": "team", "team": "default"}).json()["team"] == "default"
    call(site.owner, "delete", path)
    assert list(AuditEntry.objects.order_by("id").values_list("action", "subject", "team__name")) == [
        ("template.create", "t", "other"),
        ("template.update", "t", "other"),
        ("template.withdraw", "t", "other"),
        ("template.update", "u", None),
        ("template.update", "u", "default"),
        ("template.delete", "u", "default"),
    ]


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        ({"spec": {"command": "ls"}}, "spec", "spec.name: This is required"),
        ({"spec": [1]}, "spec", "mapping"),
        ({"spec": {"name": "a", "recipe": "causal-lm", "params": {"sed": 1}}}, "spec", 'mean "seed"'),
        ({"spec": SPEC, "name": "a\nb"}, "name", "one line"),
        ({"spec": SPEC, "scope": "built-in"}, "scope", "personal or team"),
        ({"spec": SPEC, "team": "other"}, "team", "in no team"),
    ],
)
def test_a_bad_template_is_refused_by_field(site, body, field, cause):
    answer = call(site.owner, "post", body=body)
    assert answer.status_code == 400
    assert cause in answer.json()[field][0]
    assert not Template.objects.exists()


@pytest.mark.parametrize("name", ["plain", "é <b>: #1 'a' \"b\" \\", "007", "null", "\ufffe"])
def test_an_export_is_a_job_spec_and_imports_where_its_data_is_missing(site, name):
    site.push("wiki")
    spec = SPEC | {"team": "default", "datasets": [{"name": "wiki:1"}], "env": {"A": "no", "B": "3.10"}}
    saved = save(site.owner, name, spec).json()
    assert saved["warnings"] == []
    file = call(site.viewer, "get", f"{saved['id']}/export/").content
    portable = {key: value for key, value in spec.items() if key != "team"}
    assert JobSpec.from_yaml(file).to_dict() == portable
    copy = call(site.outsider, "post", "import/", file).json()
    assert (copy["name"], copy["team"], copy["spec"]) == (name, "other", portable)
    assert 'The team other has no dataset "wiki"' in copy["warnings"][0]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        (codecs.BOM_UTF8 + "# template: é\r\nname: a\r\ncommand: ls\r\n".encode(), "é"),
        ("# template: é\rname: a\rcommand: ls\r".encode("utf-16"), "é"),
        (b"---\n\n#template: b  \nname: a\ncommand: ls", "b"),
        (b"# template: see: the wiki\nname: a\ncommand: ls", "a"),
        (b'{"name": "a", "command": "ls", "team": "far-away", "instance": "h100.80g.8"}', "a"),
    ],
)
def test_any_spec_imports_however_it_was_saved(site, file, name):
    assert call(site.owner, "post", "import/", file).json()["name"] == name


@pytest.mark.parametrize("file", [b"", b"\xff\xfe\0", b"- a", b"name: a", b"#" * (2 << 20)], ids=len)
def test_a_file_that_is_no_spec_is_refused(site, file):
    assert call(site.owner, "post", "import/", file).status_code in (400, 413)
    assert not Template.objects.exists()


@pytest.mark.parametrize("kind", ["application/octet-stream", "application/x-www-form-urlencoded"])
def test_a_browser_imports_a_file_of_any_type(site, kind):
    client = Client(enforce_csrf_checks=True)
    client.force_login(site.owner)
    headers = {"X-CSRFToken": str(client.get("/templates/").context["csrf_token"])}
    answer = client.post(ROUTE + "import/", b"{name: a, command: ls}", content_type=kind, headers=headers)
    assert answer.json()["spec"] == {"name": "a", "command": "ls"}


def test_a_new_recipe_brings_its_template_and_each_can_be_launched_as_it_is(site, monkeypatch):
    monkeypatch.setitem(RECIPES, "novel", Recipe("novel", "New.", "training.recipes.novel", CausalLMParams))
    assert listed(site.viewer) == [(name, "built-in") for name in (*RECIPES, "jupyterlab", "bert-lab")]
    for name in RECIPES:
        file = call(site.viewer, "get", f"built-in/{name}/export/").content
        assert site.submit(**JobSpec.from_yaml(file).to_dict()).spec["recipe"] == name


def test_a_dataset_mounted_over_a_built_in_template_is_what_it_trains_on(site):
    site.push("wiki")
    for name in RECIPES:
        job = site.submit(**templates.built_in_templates()[name].spec, datasets=[{"name": "wiki"}])
        assert job.resolved["params"]["train_data"] == "/input/wiki"


def test_built_in_templates_are_listed_once_and_filters_apply_to_them(site):
    save(site.owner, "a")
    save(site.owner, "causal-lm", scope="personal")
    first = call(site.owner, "get", "?limit=1").json()
    assert [each["scope"] for each in first["results"]] == ["personal"]
    built_in = [(name, "built-in") for name in (*RECIPES, "jupyterlab", "bert-lab")]
    assert listed(site.owner, first["next"].partition("?")[2]) == [("a", "team"), *built_in]
    assert listed(site.owner, "scope=built-in") == built_in
    assert listed(site.owner, "scope=team") == listed(site.owner, "team=default") == [("a", "team")]
    assert listed(site.owner, "name=causal-lm") == [("causal-lm", "personal"), ("causal-lm", "built-in")]


@pytest.mark.parametrize("path", [f"{10**30}/", f"{10**30}/export/", "built-in/%00/export/"])
def test_an_odd_address_is_not_found(site, path):
    assert call(site.owner, "get", path).status_code == 404
